"""Gives the distributed calls of background threads a fixed place in the rank's order.

Such a call is held back until the main thread waits for another. The run is inconclusive if it goes wrong
while one is held, or if one is never made.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._base.events import Event, Function, returning
from .settling import settle
from .status_page import StatusPage, at_users_line

# Each stands for calls that are paired in the order in which they are made, such as a group's collectives.
Orders = Set[object]

_LOOK_EVERY = 0.005  # Seconds.


@dataclass
class _Caller:
    """A background thread that has been held back."""

    place: str = ""
    is_held: bool = False
    orders: Orders = frozenset()  # Of its latest call.
    overtaken: set[object] = field(default_factory=set)  # Of the main thread's calls while it was held.

    def check_order(self, page: StatusPage) -> None:
        if not self.overtaken.isdisjoint(self.orders):
            page.report_gap(
                f"a background thread's distributed call{self.place} was held back while the main thread "
                "made calls on the same group. Real ranks may make them in different orders: give the "
                "thread a group of its own"
            )


def other_threads() -> list[int]:
    """The kernel's numbers of Python's other threads."""
    me = threading.get_native_id()
    return [thread.native_id for thread in threading.enumerate() if thread.native_id not in (None, me)]


class Turns:
    def __init__(self, page: StatusPage) -> None:
        self._page = page
        self.main = threading.get_ident()
        self._main_waits: Callable[[], object] = returning(False)
        self._tasks_given = 0  # To other threads.
        self._tasks_settled = 0  # Of those, as of the main thread's last call.
        self.changed = threading.Condition()
        self.racing: Event[[str]] = Event()  # With the place of a call that another thread's may overtake.
        self.callers: dict[int, _Caller] = {}

    def held(self) -> list[_Caller]:
        with self.changed:
            return [caller for caller in self.callers.values() if caller.is_held]

    def start(self) -> None:
        """The calling thread is the main one from here on."""
        self.main = threading.get_ident()

    def on_main(self) -> bool:
        return threading.get_ident() == self.main

    @property
    def main_waits(self) -> bool:
        return bool(self._main_waits())

    def has_turn(self) -> bool:
        return self.on_main() or self.main_waits

    def await_turn(self, orders: Orders = frozenset()) -> None:
        if not self.on_main():
            self._hold(orders)
        elif orders:
            self._overtake(orders)

    def _hold(self, orders: Orders) -> None:
        with self.changed:
            caller = self.callers.setdefault(threading.get_ident(), _Caller())
            may_race = bool(orders) and not (orders <= caller.orders and self.main_waits)
            caller.place, caller.orders = at_users_line(), orders or caller.orders
            caller.check_order(self._page)
            caller.is_held = True
            self._page.show_held_thread(True)
        settled_after = None
        while True:
            with self.changed:
                while not self.main_waits:
                    self.changed.wait(_LOOK_EVERY)
                if not may_race or settled_after == self._tasks_given or threading.active_count() <= 2:
                    self._release(caller, orders)
                    return
                settled_after = self._tasks_given
            # Another may be on its way to a call on the same group. All are started once the main one waits.
            settle(other_threads())

    def _release(self, caller: _Caller, orders: Orders) -> None:
        caller.is_held = False
        if rival := next((other for other in self.held() if not orders.isdisjoint(other.orders)), None):
            self.callers.clear()  # The race is the finding, whichever calls are held.
            self.racing.emit(rival.place)
        self._page.show_held_thread(bool(self.held()))

    def _overtake(self, orders: Orders) -> None:
        if self._tasks_settled != self._tasks_given:
            self._tasks_settled = self._tasks_given
            settle(other_threads())
        if self.callers:
            for caller in self.held():
                caller.overtaken |= orders
                if not orders.isdisjoint(caller.orders):
                    self._page.show_held_thread(False)
                    self.racing.emit(caller.place)
                caller.check_order(self._page)

    def report_dropped_calls(self) -> None:
        """Call it as the rank ends."""
        for caller in self.held():
            self._page.report_gap(
                f"a background thread's distributed call{caller.place} was never made: it is held back until "
                "the main thread waits for that thread, and the rank ended first"
            )

    @contextmanager
    def others_may_call(self, for_as_long_as: Callable[[], object] = lambda: True) -> Iterator[None]:
        with self.changed:
            outer, self._main_waits = self._main_waits, for_as_long_as
            self.changed.notify_all()
        try:
            yield
        finally:
            with self.changed:
                self._main_waits = outer
                # What a thread does next may be another task, which nothing has overtaken.
                self.callers = {thread: caller for thread, caller in self.callers.items() if caller.is_held}

    def waiting(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not self.on_main():
            return proceed(*args, **kwargs)
        with self.others_may_call():
            return proceed(*args, **kwargs)

    def giving_work(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._tasks_given += 1
        return proceed(*args, **kwargs)
