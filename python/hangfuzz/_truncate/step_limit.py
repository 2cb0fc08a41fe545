"""--steps: ends a rank as it begins the step after the last, so that what follows the last still runs.

A rank that waits for a stopped one is a hang only if it makes that collective in every step, and the other
left it out of one. For any other wait the stopped ranks make one more step, so that a mismatch can show.
"""

from __future__ import annotations

from .._rank import Rank


class StepLimit:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._limit = rank, rank.job.steps or 0
        self._has_stopped = False
        rank.steps.before_step.subscribe(self._before_step)

    def _before_step(self) -> None:
        if self._rank.steps.has_optimizer:  # Backward passes alone may rightly differ between the ranks.
            self._rank.driver.note_step()
        what = f"the job was stopped after {self._limit} step{'s' * (self._limit != 1)} (--steps)"
        if self._has_stopped:
            self._rank.driver.cut(what)
        elif self._rank.steps.made >= self._limit:
            self._has_stopped = True
            self._rank.stopping.emit()
            self._rank.driver.cut_unless_awaited(what)
