"""Tests that can send the ranks different ways. fuzz/branches.hpp says how they are found.

Only a run whose plan has one of these points gets instrumented code, so the others pay nothing.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Sequence

from ..._rank import Rank
from ..._source import conditions
from ..._source.live_code import LiveCode
from ..._source.rewriting import Rewriter, reachable_as
from ..._source.survey import survey
from .library_files import LibraryFiles
from .log import Log
from .plan import BranchPlan
from .surveys import Survey
from .watcher import Watcher


class Branches:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._survey, self._log = rank, Survey(rank), Log(rank)
        self._compile = functools.partial(rank.part(Rewriter).compile_with, (conditions.instrument,))
        self._live_code = LiveCode(self._compile)
        rank.forking.subscribe(self._prepare)
        rank.plan_known.subscribe(self._begin)

    def _prepare(self, points: Sequence[str]) -> None:
        """In the warm parent, so that each file is instrumented once for all ranks and runs."""
        plan = BranchPlan(points)
        if plan.is_empty:
            return
        installed = (os.path.join(folder, file) for file in plan.files for folder in sys.path)
        for path in (*survey(self._rank.job.file).files, *installed):
            with contextlib.suppress(
                OSError, SyntaxError, ValueError
            ):  # A rank that imports it reports that.
                self._compile(path)
        self._live_code.prepare(plan.files)

    def _begin(self, points: Sequence[str]) -> None:
        plan = BranchPlan(points)
        if plan.is_empty:
            return
        if plan.survey or plan.turns:
            self._survey.begin(plan.survey or "base")
        if plan.discovers:
            LibraryFiles(self._rank)
        if plan.survey or plan.explains:
            self._log.begin(for_survey=bool(plan.survey))
        if plan.explains:  # The user has seen this run's output already.
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        reachable_as(conditions.WATCHER, Watcher(self._rank, plan, self._log))
        self._rank.part(Rewriter).add_for_this_run(conditions.instrument, plan.files)
        self._live_code.switch(plan.files)
