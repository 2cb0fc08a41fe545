"""Virtual time: the clocks show the engine's, and sleeping costs nothing."""

from __future__ import annotations

import math
import threading
import time

from .._base.events import Function
from .._base.processes import has_children
from .._hooks import clocks
from .._rank import Rank, wire
from .._sandbox import Sandbox
from .._variations import Timing

_MACHINE_UPTIME = 1000.0
_TICK = 1e-6  # Each reading is later than the last, so that no duration is zero.
_SPINS_BEFORE_SLEEPING = 1000
_LONGEST_REAL_SLEEP = 0.2


class VirtualClock:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._engine, self._timing = rank, rank.engine, rank.part(Timing)
        self._sandbox = rank.part(Sandbox)
        self._is_virtual = False
        self._own_seconds = 0.0  # What has passed on this process's clock alone.
        self._real_seconds_left = 20.0
        self._progress_at_last_sleep: object = None
        # Other threads wait in real time, but compare their readings with the main one's, and go on from it.
        self._lead: dict[bool, float] = {}
        self._spins = self._questions_at_last_reading = 0
        rank.steps.pass_counted.subscribe(self._tell_sandbox)  # The step has just moved the clock.
        rank.resumed.subscribe(lambda plan: self._tell_sandbox())
        clocks.SLEEP.subscribe(self._sleep)

    def start(self) -> None:
        if not self._is_virtual:  # A rank inherits its launcher's.
            self._is_virtual = True
            self._rank.part(clocks.Clocks).reading.subscribe(self._reading)
        time.time(), time.monotonic()  # For other threads to go on from.

    def _tell_sandbox(self, is_exact: bool = False) -> None:
        if (
            self._is_virtual and self._engine.is_connected
        ):  # The sleeps of a loader's worker move no rank's clock.
            self._sandbox.set_clock(clocks.JOB_BEGINS, self._own_seconds + self._timing.added, is_exact)

    def _reading(self, proceed: Function, real: float, since_1970: bool, by_user: bool) -> float:
        if not self._engine.turns.on_main():
            return real + self._lead.get(since_1970, 0.0)
        self._own_seconds += _TICK
        if by_user and self._engine.is_rank:
            self._spins = self._spins + 1 if self._engine.questions == self._questions_at_last_reading else 0
            if self._spins > _SPINS_BEFORE_SLEEPING:  # A loop that only watches the clock must see it move.
                wire.sleep(1e-3 * (self._spins - _SPINS_BEFORE_SLEEPING))
            self._questions_at_last_reading = self._engine.questions
        seconds = (
            (clocks.JOB_BEGINS if since_1970 else _MACHINE_UPTIME) + self._engine.now + self._own_seconds
        )
        shown: float = proceed(seconds, since_1970, by_user)
        self._tell_sandbox(is_exact=by_user)
        self._lead[since_1970] = float(shown) - real
        return shown

    def _give_helpers_time(self, seconds: float) -> None:
        """A rank that sleeps again and again may be polling a thread or process, which needs real time."""
        progress = self._rank.driver.calls, self._rank.steps.passes
        has_helpers = threading.active_count() > 1 or has_children()
        if progress == self._progress_at_last_sleep and self._real_seconds_left > 0 and has_helpers:
            self._real_seconds_left -= min(seconds, _LONGEST_REAL_SLEEP)
            clocks.real.sleep(min(seconds, _LONGEST_REAL_SLEEP))
        self._progress_at_last_sleep = progress

    def _sleep(self, proceed: Function, seconds: float) -> None:
        if not self._is_virtual or not self._engine.turns.on_main() or not 0 <= seconds < math.inf:
            proceed(seconds)
        elif self._rank.is_off_the_record:
            self._give_helpers_time(seconds)
        elif self._engine.is_rank:
            self._give_helpers_time(seconds)
            wire.sleep(float(seconds))
        else:
            self.skip(seconds)

    def skip(self, seconds: float) -> None:
        self._own_seconds += seconds
        self._tell_sandbox()
