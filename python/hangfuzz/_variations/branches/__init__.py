"""Tests that can send the ranks different ways. fuzz/branches.hpp says how they are found.

Only a run whose plan has one of these points gets instrumented code, so the others pay nothing.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

from ..._base.events import Function
from ..._base.ownership import is_users, shown
from ..._rank import Rank, RankSpec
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
        self._compile = functools.partial(rank.part(Rewriter).compile_with, (self._instrument,))
        self._watcher: Watcher | None = None
        self._known_files: set[str] = set()  # That any plan has named.
        self._files: set[str] = set()  # That are instrumented in this run.
        self._libraries: set[str] = set()  # The instrumented files that are not the user's.
        self._live_code = LiveCode(self._compile)
        rank.forking.subscribe(self._prepare)
        rank.plan_known.subscribe(self._begin)
        rank.suits.subscribe(self._suits)
        rank.resumed.subscribe(self._resume)

    def _instrument(self, tree: ast.Module, file: str) -> None:
        self._libraries.update([] if is_users[file] else [shown(file)])
        conditions.instrument(tree, file)

    def _prepare(self, spec: RankSpec) -> None:
        """In the warm parent, so that each file is instrumented once for all ranks and runs."""
        plan = BranchPlan(spec.planned)
        if plan.is_empty:
            return
        self._known_files |= plan.files
        # With all of them, its snapshots suit the turns of any.
        self._files = set(self._known_files if spec.may_snapshot else plan.files)
        installed = (os.path.join(folder, file) for file in self._files for folder in sys.path)
        for path in (*survey(self._rank.job.file).files, *installed):
            with contextlib.suppress(
                OSError, SyntaxError, ValueError
            ):  # A rank that imports it reports that.
                self._compile(path)
        self._live_code.prepare(self._files)

    def _begin(self, points: Sequence[str]) -> None:
        plan = BranchPlan(points)
        if plan.is_empty:
            return
        if plan.survey or plan.turns:
            self._survey.begin(plan.survey or "base")
        self._begin_log(plan)
        if plan.explains:  # The user has seen this run's output already.
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        self._files |= plan.files
        self._watcher = Watcher(self._rank, plan, self._log, self._libraries)
        reachable_as(conditions.WATCHER, self._watcher)
        self._rank.part(Rewriter).add_for_this_run(self._instrument, self._files)
        self._live_code.switch(self._files)

    def _begin_log(self, plan: BranchPlan) -> None:
        """Or ends that of the run from which a snapshot was taken."""
        self._rank.part(LibraryFiles).switch(plan.discovers)
        self._log.switch(bool(plan.survey) or plan.explains, for_survey=bool(plan.survey))

    def _suits(self, proceed: Function, points: Sequence[str]) -> Any:
        plan = BranchPlan(points)
        return (
            self._watcher and plan.files <= self._files and self._watcher.is_before(plan) and proceed(points)
        )

    def _resume(self, points: Sequence[str]) -> None:
        if self._watcher is not None:
            self._watcher.replan(plan := BranchPlan(points))
            self._begin_log(plan)
