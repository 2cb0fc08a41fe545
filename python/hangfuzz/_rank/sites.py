"""Names the user's line behind a call, and the library frames beneath it."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import NamedTuple

from .._base.ownership import OURS, is_users, library_of, shown


class Site(NamedTuple):
    file: str = ""
    line: int = 0
    origin: str = ""
    frames: str = ""
    library: str = ""
    callers: int = 0  # A digest of the lines that led to it.


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def _frames(walk: Iterable[tuple[FrameType, int]]) -> list[Frame]:
    frames = (Frame(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in walk)
    return [frame for frame in frames if not frame.file.startswith(OURS)]


class Sites:
    def __init__(self) -> None:
        self.numbers: dict[object, int] = {}  # Those that the engine knows, by site or by stack key.
        self._codes: list[CodeType] = []  # Kept alive, so that their addresses stay theirs.
        self._named_origin = ""

    @contextmanager
    def origin(self, name: str) -> Iterator[None]:
        """For one that the stack does not show. Accept keys hash it, so its name must stay."""
        self._named_origin = name
        try:
            yield
        finally:
            self._named_origin = ""

    def stack_key(self) -> object:
        """Equal for two calls that `describe_stack` would describe alike, and much cheaper."""
        key: list[object] = [self._named_origin]
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            key += id(frame.f_code), frame.f_lasti
            frame = frame.f_back
        return tuple(key)

    def keep_stack(self) -> None:
        """Call it when a key is kept."""
        self._codes.extend(frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))

    def describe_stack(self) -> Site:
        return self._describe(_frames(traceback.walk_stack(sys._getframe())))

    def describe_error(self, error: BaseException) -> Site:
        return self._describe(_frames(traceback.walk_tb(error.__traceback__))[::-1])

    def line_in_dump(self, dump: str) -> tuple[str, int]:
        """Reads the stack that `faulthandler` writes."""
        lines = re.findall(r'File "(.*)", line (\d+) in (.*)', dump)
        return self._describe([Frame(file, int(line), function) for file, line, function in lines])[:2]

    def _describe(self, stack: list[Frame]) -> Site:
        """`stack` is innermost first."""
        depth = next((index for index, frame in enumerate(stack) if is_users[frame.file]), None)
        if depth is None:
            return Site()
        beneath = stack[:depth]
        frames = "".join(
            f"{shown(file)}:{line} in {function}\n" for file, line, function in reversed(beneath)
        )
        library = next((f"{shown(file)}:{line}" for file, line, _ in beneath if library_of(file)), "")
        callers = hash(tuple(frame.line for frame in stack[depth + 1 :])) & 0xFFFFFFFF
        own = stack[depth]
        return Site(shown(own.file), own.line, self._origin(stack[depth:]), frames, library, callers)

    def _origin(self, above: list[Frame]) -> str:
        """Only those that the library's frames do not show. The engine reads the others from them."""
        if self._named_origin:
            return self._named_origin
        return "grad_scaler.optimizer" if any(frame.function == "_maybe_opt_step" for frame in above) else ""
