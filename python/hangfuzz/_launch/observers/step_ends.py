"""Tells the engine how each step ends, so that it can see a run rejoin the plain one: fuzz/rejoining.hpp."""

from __future__ import annotations

from ..._rank import Rank, wire
from ..._source.branches_taken import BranchesTaken
from .counters import read_counters
from .replicas import Replicas


class StepEnds:
    def __init__(self, rank: Rank) -> None:
        self._replicas = rank.part(Replicas)
        self._branches = rank.part(BranchesTaken) if rank.job.is_searched else None
        self._counters: dict[str, int] = {}
        rank.steps.after_step.subscribe(self._tell)

    def _tell(self) -> None:
        if self._branches is None:
            wire.step_end(0, 0)  # All the same, so that a replay is asked what the search was.
            return
        earlier, self._counters = self._counters, read_counters()
        changes = [
            *(self._counters.items() - earlier.items()),
            *((name, "") for name in earlier.keys() - self._counters.keys()),
        ]
        fields = (field for change in changes for field in change)
        wire.step_end(self._branches.take_digest(), self._replicas.latest_digest, *fields)
