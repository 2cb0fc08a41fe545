"""The ways in which a script looks for, lists, reads and writes files."""

from __future__ import annotations

import functools
import os
import stat
import sys
import traceback
from typing import Any, NamedTuple

from .._base.events import Chain, Function
from .._base.ownership import is_installed
from .._rank import Rank
from .clocks import JOB_BEGINS
from .registry import Hook

_RACES, _RESTARTS = "races on files", "finding the files that a restart reads"
_BOTH = f"{_RACES}, and {_RESTARTS}"

OPEN = Hook("builtins:open", f"unreadable samples, and {_RESTARTS}")
IO_OPEN = Hook("io:open", _RESTARTS)
# In some releases of Python a Path goes round the functions of `os`.
STATS = Hook("os:stat", _RESTARTS), Hook("pathlib:Path.stat", _RESTARTS)
LISTINGS = [
    Hook(name, _BOTH) for name in "os:listdir os:scandir pathlib:Path.iterdir pathlib:Path.glob".split()
]
DEEP_LISTING = Hook("pathlib:Path.rglob", _RESTARTS)
GLOBS = Hook("glob:glob", _RACES), Hook("glob:iglob", _RACES)
TESTS = [
    Hook(name, _RACES)
    for name in """os.path:exists os.path:isfile os.path:isdir os.path:getsize
    pathlib:Path.exists pathlib:Path.is_file pathlib:Path.is_dir""".split()
]
TORCH_LOAD = Hook("torch:load", _RACES)
SOURCE_CODE = Hook("importlib.machinery:SourceFileLoader.get_code", "instrumenting the job's source")
_FAILURES = "failed writes, and a kill in the middle of one"
TORCH_SAVE = Hook("torch:save", _FAILURES)
# A move is a rename, or else one of these.
COPIES = [Hook(f"shutil:{name}", _FAILURES) for name in ("copy", "copy2", "copyfile", "copytree")]
LOCKS = [Hook(f"fcntl:{name}", "ranks that wait for a file lock") for name in ("flock", "lockf")]

_OF_THE_SYSTEM = ("/proc/", "/sys/", "/etc/", "/usr/", "/dev/null", "/dev/std", "/dev/tty", "/dev/urandom")


class FileUse(NamedTuple):
    path: str
    writes: bool
    is_native: bool = False  # C++ writes it, and raises no OSError.


def is_the_users(path: str) -> bool:
    """The sandbox dates the files that were there before the job so."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return not stat.S_ISDIR(status.st_mode) and status.st_mtime < JOB_BEGINS


def _is_importing() -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(file.startswith("<frozen importlib") or file.endswith("/linecache.py") for file in files)


class FileUses:
    """The job's reads and writes of its own files. One that is a part of another does not count."""

    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._is_inside = False
        self.use = Chain(lambda use, act: act())  # Only while the rank may be varied.
        for hook in (OPEN, IO_OPEN):
            hook.subscribe(self._open)
        TORCH_SAVE.subscribe(self._save)
        TORCH_LOAD.subscribe(self._load)
        for hook in COPIES:
            hook.subscribe(self._copy)

    def _open(self, proceed: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        act = functools.partial(proceed, file, mode, *args, **kwargs)
        return act() if "a" in mode else self._use(act, file, writes="r" not in mode)

    def _save(self, proceed: Function, obj: object, f: Any, *args: Any, **kwargs: Any) -> Any:
        return self._use(functools.partial(proceed, obj, f, *args, **kwargs), f, writes=True, is_native=True)

    def _load(self, proceed: Function, f: Any, *args: Any, **kwargs: Any) -> Any:
        return self._use(functools.partial(proceed, f, *args, **kwargs), f, writes=False)

    def _copy(self, proceed: Function, src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        return self._use(functools.partial(proceed, src, dst, *args, **kwargs), dst, writes=True)

    def _use(self, act: Function, file: object, **how: bool) -> Any:
        if self._is_inside or not self._rank.may_vary or not isinstance(file, (str, os.PathLike)):
            return act()
        path = os.path.abspath(file)
        if path.startswith(_OF_THE_SYSTEM) or path.endswith(".py") or is_installed(path) or _is_importing():
            return act()
        self._is_inside = True
        try:
            return self.use.call(FileUse(path, **how), act)
        finally:
            self._is_inside = False
