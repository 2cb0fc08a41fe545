"""Names the user's line behind a call, and the library frames beneath it."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch.nn.parallel import DistributedDataParallel

from .._script.ownership import OURS, is_users, shown
from .._script.patching import Function, wrap


class Site(NamedTuple):
    file: str = ""
    line: int = 0
    origin: str = ""
    frames: str = ""


class Frame(NamedTuple):
    file: str
    line: int
    function: str


_codes: list[CodeType] = []  # Kept alive, so that their addresses stay theirs.
_forward_has_gradients = True


def stack_key() -> object:
    """Equal for two calls that `describe_stack` would describe alike, and much cheaper."""
    key: list[object] = [_forward_has_gradients]
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        key += id(frame.f_code), frame.f_lasti
        frame = frame.f_back
    return tuple(key)


def keep_stack() -> None:
    """Call it when a key is kept."""
    _codes.extend(frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))


def describe_stack() -> Site:
    return _describe(_frames(traceback.walk_stack(sys._getframe())))


def describe_error(error: BaseException) -> Site:
    return _describe(_frames(traceback.walk_tb(error.__traceback__))[::-1])


def line_in_dump(dump: str) -> tuple[str, int]:
    """Reads the stack that `faulthandler` writes."""
    lines = re.findall(r'File "(.*)", line (\d+) in (.*)', dump)
    return _describe([Frame(file, int(line), function) for file, line, function in lines])[:2]


def _frames(walk: Iterable[tuple[FrameType, int]]) -> list[Frame]:
    frames = (Frame(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in walk)
    return [frame for frame in frames if not frame.file.startswith(OURS)]


def _describe(stack: list[Frame]) -> Site:
    """`stack` is innermost first."""
    depth = next((index for index, frame in enumerate(stack) if is_users[frame.file]), None)
    if depth is None:
        return Site()
    beneath = stack[:depth]
    frames = "".join(f"{shown(file)}:{line} in {function}\n" for file, line, function in reversed(beneath))
    return Site(shown(stack[depth].file), stack[depth].line, _origin(stack[depth:]), frames)


def _origin(above: list[Frame]) -> str:
    """Only those that the library's frames do not show. The engine reads the others from them."""
    if not _forward_has_gradients:
        return "ddp.buffers.no_grad"
    return "grad_scaler.optimizer" if any(frame.function == "_maybe_opt_step" for frame in above) else ""


def _sync_buffers(original: Function, *args: Any) -> Any:
    global _forward_has_gradients
    _forward_has_gradients = torch.is_grad_enabled()
    try:
        return original(*args)
    finally:
        _forward_has_gradients = True


def install() -> None:
    wrap(DistributedDataParallel, "_sync_buffers", _sync_buffers)
