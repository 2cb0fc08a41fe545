"""Gives the distributed calls of background threads a fixed place in the rank's order.

Such a call is held back until the main thread waits for a thread or a future. The run is inconclusive if
it goes wrong while one is held, if the main thread's calls overtake one, or if one is never made.
"""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._script.patching import Function, wrap
from .settling import settle
from .status_page import at_users_line, page

# Each stands for calls that are paired in the order in which they are made, such as a group's collectives.
Orders = Set[object]


@dataclass
class _Caller:
    """A background thread that has been held back."""

    place: str = ""
    is_held: bool = False
    orders: Orders = frozenset()  # Of its latest call.
    overtaken: set[object] = field(default_factory=set)  # Of the main thread's calls while it was held.

    def check_order(self) -> None:
        if not self.overtaken.isdisjoint(self.orders):
            page.report_gap(
                f"a background thread's distributed call{self.place} was held back while the main thread "
                "made calls on the same group. Real ranks may make them in different orders: give the "
                "thread a group of its own"
            )


class _Turns:
    def __init__(self) -> None:
        self.main = threading.get_ident()
        self.main_waits = False
        self.has_new_work = False  # The main thread has given some to another since its last call.
        self.changed = threading.Condition()
        self.callers: dict[int, _Caller] = {}

    def held(self) -> list[_Caller]:
        with self.changed:
            return [caller for caller in self.callers.values() if caller.is_held]


_turns = _Turns()


def start() -> None:
    """The calling thread is the main one from here on."""
    _turns.main = threading.get_ident()


def on_main() -> bool:
    return threading.get_ident() == _turns.main


def has_turn() -> bool:
    return on_main() or _turns.main_waits


def others() -> list[int]:
    """The kernel's numbers of Python's other threads."""
    me = threading.get_native_id()
    return [thread.native_id for thread in threading.enumerate() if thread.native_id not in (None, me)]


def await_turn(orders: Orders = frozenset()) -> None:
    if not on_main():
        _hold(orders)
    elif orders:
        _overtake(orders)


def _hold(orders: Orders) -> None:
    with _turns.changed:
        caller = _turns.callers.setdefault(threading.get_ident(), _Caller())
        caller.place, caller.orders = at_users_line(), orders or caller.orders
        caller.check_order()
        caller.is_held = True
        page.show_held_thread(True)
        _turns.changed.wait_for(lambda: _turns.main_waits)
        caller.is_held = False
        page.show_held_thread(bool(_turns.held()))


def _overtake(orders: Orders) -> None:
    if _turns.has_new_work:
        _turns.has_new_work = False
        settle(others())
    if _turns.callers:
        for caller in _turns.held():
            caller.overtaken |= orders
            caller.check_order()


def report_dropped_calls() -> None:
    """Call it as the rank ends."""
    for caller in _turns.held():
        page.report_gap(
            f"a background thread's distributed call{caller.place} was never made: it is held back until "
            "the main thread waits for that thread, and the rank ended first"
        )


@contextmanager
def others_may_call() -> Iterator[None]:
    with _turns.changed:
        outer, _turns.main_waits = _turns.main_waits, True
        _turns.changed.notify_all()
    try:
        yield
    finally:
        with _turns.changed:
            _turns.main_waits = outer
            # What a thread does next may be another task, which nothing has overtaken.
            _turns.callers = {thread: caller for thread, caller in _turns.callers.items() if caller.is_held}


def _wait(original: Function, *args: Any, **kwargs: Any) -> Any:
    if not on_main():
        return original(*args, **kwargs)
    with others_may_call():
        return original(*args, **kwargs)


def _give_work(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    _turns.has_new_work = True
    return original(*args, **kwargs)


def install() -> None:
    wrap(threading.Thread, "start", _give_work)
    wrap(concurrent.futures.ThreadPoolExecutor, "submit", _give_work)
    wrap(threading.Thread, "join", _wait)
    wrap(concurrent.futures.Future, "result", _wait)
    wrap(concurrent.futures.Future, "exception", _wait)
    wrap(concurrent.futures, "wait", _wait)
