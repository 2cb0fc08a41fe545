"""A rank's standard streams, which only the debugger may read from."""

from __future__ import annotations

import io
import os
import pdb
import sys
from typing import NoReturn, TextIO

from .._script.ownership import users_frames
from . import engine, sites

error_to_debug: BaseException | None = None
_keyboard: TextIO
_debugged = False


class _NoInput(io.TextIOBase):
    def read(self, size: int | None = -1) -> NoReturn:
        site = sites.describe_stack()
        engine.reject(
            f"{site.file}:{site.line}: the script waits for standard input, which ranks do not have"
        )

    readline = read

    def fileno(self) -> int:
        return 0

    @property
    def buffer(self) -> _NoInput:
        return self


def start() -> None:
    global _keyboard
    _keyboard = os.fdopen(os.dup(0))
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    sys.stdin = _NoInput()
    for stream in (sys.stdout, sys.stderr):
        # A stuck rank is killed, so nothing may linger in a buffer.
        stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _debug(values: list[str]) -> None:
    global _debugged
    if _debugged:
        return
    _debugged = True
    debugger = pdb.Pdb(stdin=_keyboard, stdout=sys.__stdout__, nosigint=True)
    debugger.use_rawinput = False
    debugger.reset()
    if error_to_debug is not None:
        debugger.interaction(None, error_to_debug.__traceback__)
    else:
        debugger.interaction(next(users_frames(), sys._getframe()), None)
    sys.settrace(None)


engine.listeners["debug"] = _debug
