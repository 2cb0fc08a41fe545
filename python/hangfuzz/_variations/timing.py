"""How long steps take, and where a time limit falls between the ranks' readings of their clocks."""

from __future__ import annotations

import functools
import sys
from collections import deque

from .._base.events import Function
from .._base.ownership import users_frames
from .._hooks.clocks import Clocks
from .._rank import Point, Rank
from .deadlines import JUST_PAST, Reading

STEP_TIME = Point("time.step", "time", "each step takes {value} s", shared=True)
DEADLINE = Point(
    "time.deadline",
    "time",
    "the time tested here runs out on rank {rank} just before it does on the others",
    "the job can last long enough for that time to run out",
)
_USUAL_STEP, _SHORTEST_STEP, _LONGEST_STEP = 1.0, 0.01, 600.0
_CLOCK_PRECISION = 7e-7


class Timing:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._step_time = _USUAL_STEP
        self.added = 0.0  # Only the clocks show this time: the guess must not trip a timeout.
        self._readings_this_step: deque[float] = deque(maxlen=16)
        self._passes_when_read: dict[object, int] = {}  # By line.
        rank.steps.pass_counted.subscribe(self._take_time)
        rank.part(Clocks).reading.subscribe(self._reading)

    def _take_time(self) -> None:
        self._readings_this_step.clear()
        if self._rank.job.step_time is not None:
            self._rank.driver.elapse(self._rank.job.step_time)
            return
        if self._rank.steps.passes == 1:
            self._step_time = self._rank.choose(STEP_TIME, _USUAL_STEP, _SHORTEST_STEP, _LONGEST_STEP)
        self.added += self._step_time

    def _jump(self, chosen: float, seconds: float) -> bool:
        """Declines for a limit that was set since the last step, such as a wait's: only steps take long."""
        spans = (chosen + seconds - earlier for earlier in self._readings_this_step if earlier != chosen)
        if any(abs(span - round(span, 3)) < _CLOCK_PRECISION for span in spans):
            return False
        self.added += seconds + JUST_PAST
        return True

    def _reading(self, proceed: Function, seconds: float, since_1970: bool, by_user: bool) -> float:
        seconds += self.added  # It subscribes first, so `proceed` would change nothing.
        passes = self._rank.steps.passes
        if not by_user or self._rank.job.step_time is not None or passes == 0:
            return seconds
        self._readings_this_step.append(seconds)
        frame = next(users_frames(), sys._getframe())
        line = frame.f_code.co_filename, frame.f_lineno
        if self._passes_when_read.get(line) == passes:
            return seconds
        self._passes_when_read[line] = passes
        runs_out = self._rank.happens(DEADLINE)
        return Reading.chosen(seconds, functools.partial(self._jump, seconds)) if runs_out else seconds
