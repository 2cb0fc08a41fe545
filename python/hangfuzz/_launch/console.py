"""A rank's standard streams, which only the debugger may read from."""

from __future__ import annotations

import io
import os
import pdb
import sys
from types import FrameType
from typing import NoReturn

from .._base.ownership import users_frames
from .._rank import Rank, current, wire


class _NoInput(io.TextIOBase):
    def read(self, size: int | None = -1) -> NoReturn:
        site = current().sites.describe_stack()
        wire.reject(f"{site.file}:{site.line}: the script waits for standard input, which ranks do not have")

    readline = read

    def fileno(self) -> int:
        return 0

    @property
    def buffer(self) -> _NoInput:
        return self


class Console:
    """Make it as a process is born."""

    def __init__(self, rank: Rank) -> None:
        self._error: BaseException | None = None
        self._debugged = False
        rank.engine.listeners["debug"] = lambda values: self.debug(next(users_frames(), None))
        rank.debugging.subscribe(self.debug)
        self._keyboard = os.fdopen(os.dup(0))
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        sys.stdin = _NoInput()
        for stream in (sys.stdout, sys.stderr):
            # A stuck rank is killed, so nothing may linger in a buffer.
            stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def debug(self, frame: FrameType | None) -> None:
        if self._debugged:
            return
        self._debugged = True
        debugger = pdb.Pdb(stdin=self._keyboard, stdout=sys.__stdout__, nosigint=True)
        debugger.use_rawinput = False
        debugger.reset()
        if self._error is not None:
            debugger.interaction(None, self._error.__traceback__)
        else:
            debugger.interaction(frame or sys._getframe(), None)
        sys.settrace(None)

    def note_error(self, error: BaseException) -> None:
        self._error = error
