"""A library's threads that only wait for work, as a tracker's do. A fork starts them anew."""

from __future__ import annotations

import asyncio
import concurrent.futures.thread
import dis
import inspect
import posix
import queue
import sys
import threading
import traceback
from collections.abc import Iterator, Set
from types import CodeType, FrameType
from typing import Any

from ..._base.ownership import OURS, is_users
from ..._rank.settling import settle
from .resources import CannotCopy


def _code_of(function: Any) -> CodeType:
    code: CodeType = inspect.unwrap(function).__code__
    return code


_CONDITION = _code_of(threading.Condition.wait)
_IDLE_ON_A_CONDITION = {_code_of(queue.Queue.get), _code_of(threading.Event.wait)}
_POOL = _code_of(concurrent.futures.thread._worker)
_EVENT_LOOP = _code_of(vars(asyncio.BaseEventLoop)["_run_once"])


class IdleThreads:
    def __init__(self, but: Set[threading.Thread]) -> None:
        """Raises CannotCopy if any other thread is at work, or would not come back to where it waits."""
        others = [each for each in threading.enumerate() if each is not threading.current_thread()]
        if len(posix.listdir("/proc/self/task")) > len(others) + 1:
            raise CannotCopy
        settle([each.native_id for each in others if each.native_id])
        self._threads = [each for each in others if each not in but]
        self._waits: list[tuple[Any, Any]] = []  # A condition, and a thread's place in its queue.
        self.descriptors: set[int] = set()  # Those of their event loops.
        frames = sys._current_frames() if self._threads else {}
        for thread in self._threads:
            stack = [frame for frame, _ in traceback.walk_stack(frames.get(thread.ident or 0))]
            self._check(thread, [frame for frame in stack if not frame.f_code.co_filename.startswith(OURS)])

    def _check(self, thread: threading.Thread, stack: list[FrameType]) -> None:
        if len(stack) < 2 or any(map(_has_progress, stack)):
            raise CannotCopy
        inner, outer = stack[:2]
        if inner.f_code is _POOL and not inner.f_locals.get("initializer"):
            return
        if not thread.daemon:
            raise CannotCopy
        if inner.f_code is _CONDITION and outer.f_code in _IDLE_ON_A_CONDITION and "waiter" in inner.f_locals:
            self._waits.append((inner.f_locals["self"], inner.f_locals["waiter"]))
        elif outer.f_code is _EVENT_LOOP and len((loop := outer.f_locals["self"])._selector.get_map()) == 1:
            self.descriptors |= {part.fileno() for part in (loop._selector, loop._ssock, loop._csock)}
        else:
            raise CannotCopy

    def start_again(self) -> None:
        for condition, waiter in self._waits:
            condition._waiters.remove(waiter)
        for thread in self._threads:
            work = {name: getattr(thread, f"_{name}") for name in ("target", "args", "kwargs")}
            threading.Thread.__init__(thread, name=thread.name, daemon=thread.daemon, **work)
            thread.start()


def _has_progress(frame: FrameType) -> bool:
    """Whether it may have got somewhere, which starting again would lose."""
    if is_users[frame.f_code.co_filename] or frame.f_code.co_flags & inspect.CO_GENERATOR:
        return True
    loops = (each for each in dis.get_instructions(frame.f_code) if each.opname == "FOR_ITER")
    return any(loop.offset < frame.f_lasti < loop.argval for loop in loops) or any(
        isinstance(value, Iterator) for value in frame.f_locals.values()
    )
