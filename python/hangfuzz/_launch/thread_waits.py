"""Waits between a rank's threads: on a queue, an event, a condition, or another thread's end.

While the main thread waits, the others may make calls. If all wait for each other, that is a hang.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from collections import Counter
from typing import Any

from .._base.events import Function
from .._base.ownership import is_jobs, is_standard_or_ours
from .._distributed.work import Futures
from .._hooks import threads
from .._rank import Rank, wire
from .._rank.settling import settle
from .._rank.turns import other_threads


def _is_called_by_the_job() -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return is_jobs(next((file for file in files if not is_standard_or_ours(file)), __file__))


def _report_race(place: str) -> None:
    summary = (
        f"this call races with a background thread's{place} on the same group, so ranks may make them in "
        "different orders: give the thread a group of its own"
    )
    wire.fail(wire.here(), True, summary, "")


class ThreadWaits:
    def __init__(self, rank: Rank) -> None:
        self._engine, self._turns = rank.engine, rank.engine.turns
        self._futures = rank.part(Futures)
        # By thread: the condition or thread that it waits for with no limit.
        self._awaited: dict[int, Any] = {}
        self._main_site = 0
        self._starters: set[int] = set()  # Threads that are starting another.
        self._turns.racing.subscribe(_report_race)
        rank.resumed.subscribe(lambda plan: self._awaited.clear())  # Those threads are gone.
        threads.START.subscribe(self._start)
        threads.RUN.subscribe(self._run)
        threads.WAIT_FOR_CONDITION.subscribe(self._wait_for_condition)
        threads.JOIN.subscribe(self._wait)

    def _start(self, proceed: Function, thread: threading.Thread) -> None:
        """It waits for the new thread, which is no reason to give that a turn, and no part of a hang."""
        self._starters.add(threading.get_ident())
        try:
            proceed(thread)
        finally:
            self._starters.discard(threading.get_ident())

    def _run(self, proceed: Function, thread: threading.Thread) -> None:
        proceed(thread)
        self._end_if_all_wait()

    def _wait_for_condition(self, proceed: Function, condition: Any, timeout: float | None = None) -> Any:
        if threading.get_ident() in self._starters:
            return proceed(condition, timeout)
        if not self._engine.on_main_thread_of_rank:
            return self._wait(proceed, condition, timeout)
        # Whether a loader has to wait for its batch depends on the machine.
        if timeout is not None and not _is_called_by_the_job():
            return proceed(condition, timeout)
        # The turn ends when it is notified, and not when it wakes, so that no thread can race with that.
        with self._turns.others_may_call(for_as_long_as=lambda: condition._waiters):
            return self._wait(proceed, condition, timeout)

    def _wait(self, proceed: Function, awaited: Any, timeout: float | None = None) -> Any:
        if timeout is not None or not self._engine.is_rank:
            return proceed(awaited, timeout)
        if self._turns.on_main():
            self._main_site = wire.here()
        self._awaited[threading.get_ident()] = awaited
        try:
            self._end_if_all_wait()
            return proceed(awaited, timeout)
        finally:
            del self._awaited[threading.get_ident()]

    def _all_wait(self) -> bool:
        awaited, me = dict(self._awaited), threading.get_ident()
        if self._turns.main not in awaited or any(
            each.ident not in awaited for each in threading.enumerate()
        ):
            return False
        if any(each.ident not in awaited for each in awaited.values() if isinstance(each, threading.Thread)):
            return False
        # A thread that has been notified is off its condition's list, though it may not have woken yet.
        conditions = (each for thread, each in awaited.items() if thread != me and hasattr(each, "_waiters"))
        return all(len(condition._waiters) >= count for condition, count in Counter(conditions).items())

    def _end_if_all_wait(self) -> None:
        if not self._engine.is_rank or len(self._awaited) < threading.active_count():
            return
        if not self._all_wait():
            settle(other_threads())  # One may be just about to.
        known = {*other_threads(), threading.get_native_id(), os.getpid()}
        has_other_wakers = set(map(int, os.listdir("/proc/self/task"))) - known or signal.getitimer(0)[0]
        if self._all_wait() and self._futures.unfinished:
            # A back end runs a future's callbacks in a thread of its own, and one may end the wait.
            threading.Thread(target=self._futures.unfinished[0].wait, daemon=True).start()
        elif self._all_wait() and not has_other_wakers:
            with self._turns.others_may_call():
                wire.wait_for_ever(self._main_site)
