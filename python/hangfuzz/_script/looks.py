"""The paths that a script looks for as it starts, which is how it finds a checkpoint to resume from."""

from __future__ import annotations

import builtins
import functools
import io
import os
import pathlib
import re
import stat
import sys
import traceback
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from .built_ins import replace_built_in
from .ownership import is_users
from .patching import Function, wrap

_MOST_PATHS = 1000
_MOST_PRESENT_FILES = 100  # The rest are a data set's.
_OWN_SEARCHES = re.compile(r"importlib|/(gettext|linecache)\.py$")
_MAKE_FOLDERS = ("makedirs", "mkdir")


@dataclass
class History:
    """What a restarted job has made of the files that it found."""

    files_read: set[str] = field(default_factory=set)
    last_was_missing: bool = False
    last_callers: list[CodeType] = field(default_factory=list)  # The stack at the last look.


history: History | None = None  # Kept only once it is set.
_sought: set[str] | None = None
_present_files = 0


def _is_the_scripts_own_look() -> bool:
    """Not one by which Python finds a module or a translation, or makes a folder."""
    frame = sys._getframe().f_back
    while frame is not None and not is_users[frame.f_code.co_filename]:
        if _OWN_SEARCHES.search(frame.f_code.co_filename) or frame.f_code.co_name in _MAKE_FOLDERS:
            return False
        frame = frame.f_back
    return frame is not None


def _note(path: Any, is_present_file: bool = False) -> None:
    global _present_files
    if _sought is None or len(_sought) >= _MOST_PATHS or not isinstance(path, (str, bytes, os.PathLike)):
        return
    if (is_present_file and _present_files >= _MOST_PRESENT_FILES) or not _is_the_scripts_own_look():
        return
    name = os.path.abspath(os.fsdecode(path))
    if name not in _sought and not name.endswith(".py") and not name.startswith(("/proc/", "/sys/")):
        _present_files += is_present_file
        _sought.add(name)


def _remember(path: Any, *, is_missing: bool = False, is_read: bool = False) -> None:
    if history is None or not isinstance(path, (str, bytes, os.PathLike)) or not _is_the_scripts_own_look():
        return
    history.last_was_missing = is_missing
    history.last_callers = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
    if is_read:
        history.files_read.add(os.path.abspath(os.fsdecode(path)))


def _stat(original: Function, path: Any, **options: Any) -> Any:
    try:
        status = original(path, **options)
    except FileNotFoundError:
        _note(path)
        _remember(path, is_missing=True)
        raise
    _remember(path)
    if stat.S_ISREG(status.st_mode):
        _note(path, is_present_file=True)
    return status


def _open(original: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    try:
        opened = original(file, mode, *args, **kwargs)
    except FileNotFoundError:
        _note(file)
        _remember(file, is_missing=True)
        raise
    if "r" in mode:
        _note(file, is_present_file=True)
        _remember(file, is_read=True)
    return opened


def _list(original: Function, path: Any = ".", *args: Any, **kwargs: Any) -> Any:
    _note(path)
    _remember(path)
    return original(path, *args, **kwargs)


def install() -> None:
    """Changes nothing until `start` is called. Call it before importing libraries."""
    for module, name, around in (
        (os, "stat", _stat),
        (os, "listdir", _list),
        (os, "scandir", _list),
        (io, "open", _open),
    ):
        original = getattr(module, name)
        replace_built_in(module, name, functools.wraps(original)(functools.partial(around, original)))
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if original in abilities:
                abilities.add(getattr(module, name))
    builtins.open = io.open
    # In some releases of Python these go round the functions above.
    wrap(pathlib.Path, "stat", _stat)
    for name in ("iterdir", "glob", "rglob"):
        wrap(pathlib.Path, name, _list)


def start() -> None:
    global _sought
    _sought = _sought or set()  # A rank keeps what its launcher has looked for.


def stop() -> list[str]:
    """The paths that were looked for or listed, without symbolic links."""
    global _sought
    sought, _sought = _sought or (), None
    return sorted({os.path.realpath(path) for path in sought})
