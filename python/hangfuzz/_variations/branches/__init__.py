"""Tests that can send the ranks different ways. fuzz/branches.hpp is the other end, and says how they are found.

Only a run whose plan has one of these points gets instrumented code, so the others pay nothing.
"""

from __future__ import annotations

import builtins
from collections.abc import Sequence

from ..._rank import Rank
from ..._source import conditions
from ..._source.rewriting import Rewriter
from .library_files import LibraryFiles
from .log import Log
from .plan import BranchPlan
from .survey import Survey
from .watcher import Watcher


class Branches:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        rank.plan_known.subscribe(self._begin)

    def prepare(self, files: Sequence[str]) -> None:
        """In the warm parent: instruments these files once, for all later runs."""
        self._rank.part(Rewriter).prepare(conditions.instrument, set(files))

    def _begin(self, points: Sequence[str]) -> None:
        plan = BranchPlan(points)
        if plan.is_empty:
            return
        if plan.survey or plan.turns:
            Survey(self._rank, plan.survey or "base")
        if plan.discovers:
            LibraryFiles(self._rank)
        log = Log(self._rank, for_survey=bool(plan.survey)) if plan.survey or plan.explains else None
        setattr(builtins, conditions.WATCHER, Watcher(self._rank, plan, log))
        self._rank.part(Rewriter).switch_to(conditions.instrument, plan.files)
