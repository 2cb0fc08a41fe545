"""The paths that a script looks for as it starts, which is how it finds a checkpoint to resume from."""

from __future__ import annotations

import os
import re
import stat
import sys
import traceback
from types import CodeType
from typing import Any

from .._base.events import Function
from .._base.ownership import is_users
from .._hooks import files
from .._rank import Rank

_MAX_PATHS = 1000
_MAX_PRESENT_FILES = 100  # The rest are a data set's.
_OWN_SEARCHES = re.compile(r"importlib|/(gettext|linecache)\.py$")
_MAKE_FOLDERS = ("makedirs", "mkdir")


def _is_the_scripts_own_look() -> bool:
    """Not one by which Python finds a module or a translation, or makes a folder."""
    frame = sys._getframe().f_back
    while frame is not None and not is_users[frame.f_code.co_filename]:
        if _OWN_SEARCHES.search(frame.f_code.co_filename) or frame.f_code.co_name in _MAKE_FOLDERS:
            return False
        frame = frame.f_back
    return frame is not None


class PathProbes:
    def __init__(self, rank: Rank) -> None:
        self._sought: set[str] | None = None
        self._present_files = 0
        # What a restarted job has made of the files that it found.
        self.is_restarted = self.last_was_missing = False
        self.files_read: set[str] = set()
        self.last_callers: list[CodeType] = []  # The stack at the last look.
        for hooks, subscriber in (
            (files.STATS, self._stat),
            ((files.OPEN, files.IO_OPEN), self._open),
            ((*files.LISTINGS, files.DEEP_LISTING), self._list),
        ):
            for hook in hooks:
                hook.subscribe(subscriber)

    def note_restart(self) -> None:
        self.is_restarted = True

    def _note(self, path: Any, is_present_file: bool = False) -> None:
        if (
            self._sought is None
            or len(self._sought) >= _MAX_PATHS
            or not isinstance(path, (str, bytes, os.PathLike))
        ):
            return
        if (is_present_file and self._present_files >= _MAX_PRESENT_FILES) or not _is_the_scripts_own_look():
            return
        name = os.path.abspath(os.fsdecode(path))
        if name not in self._sought and not name.endswith(".py") and not name.startswith(("/proc/", "/sys/")):
            self._present_files += is_present_file
            self._sought.add(name)

    def _remember(self, path: Any, *, is_missing: bool = False, is_read: bool = False) -> None:
        if (
            not self.is_restarted
            or not isinstance(path, (str, bytes, os.PathLike))
            or not _is_the_scripts_own_look()
        ):
            return
        self.last_was_missing = is_missing
        self.last_callers = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
        if is_read:
            self.files_read.add(os.path.abspath(os.fsdecode(path)))

    def _stat(self, proceed: Function, path: Any, **options: Any) -> Any:
        try:
            status = proceed(path, **options)
        except FileNotFoundError:
            self._note(path)
            self._remember(path, is_missing=True)
            raise
        self._remember(path)
        if stat.S_ISREG(status.st_mode):
            self._note(path, is_present_file=True)
        return status

    def _open(self, proceed: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        try:
            opened = proceed(file, mode, *args, **kwargs)
        except FileNotFoundError:
            self._note(file)
            self._remember(file, is_missing=True)
            raise
        if "r" in mode:
            self._note(file, is_present_file=True)
            self._remember(file, is_read=True)
        return opened

    def _list(self, proceed: Function, path: Any = ".", *args: Any, **kwargs: Any) -> Any:
        self._note(path)
        self._remember(path)
        return proceed(path, *args, **kwargs)

    def start(self) -> None:
        self._sought = self._sought or set()  # A rank keeps what its launcher has looked for.

    def stop(self) -> list[str]:
        """The paths that were looked for or listed, without symbolic links."""
        sought, self._sought = self._sought or (), None
        return sorted({os.path.realpath(path) for path in sought})
