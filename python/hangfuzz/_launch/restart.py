"""A rank's part in a job that is started again on its own files. script/restart.hpp is the other end."""

from __future__ import annotations

import dis
import os
import threading
import time
from collections.abc import Set
from types import CodeType
from typing import Any

from .._base.events import Function
from .._base.ownership import is_users
from .._hooks import threads
from .._hooks.files import FileUse, FileUses
from .._rank import Rank, RankSpec, wire
from .path_probes import PathProbes
from .virtual_clock import VirtualClock

_COUNTERS = {"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"}


def _code_that_raised(error: BaseException) -> CodeType | None:
    """The code whose `raise` or `assert` made the error. None if an operation failed."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return None
    code = last.tb_frame.f_code
    return code if dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS" else None


class Restart:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._probes = rank, rank.part(PathProbes)
        self._may_restart = self._may_be_killed = self._counts_restarts = self._has_writer_thread = False
        threads.START.subscribe(self._start_thread)
        rank.part(FileUses).use.subscribe(self._use_file)
        rank.steps.before_pass.subscribe(self._before_pass)

    def start(self, spec: RankSpec, variables_read: Set[str]) -> None:
        self._may_restart, self._may_be_killed = spec.may_restart, spec.may_restart and not spec.is_launcher
        self._counts_restarts = not _COUNTERS.isdisjoint(variables_read)
        if spec.restarts:  # A folder that is named by the time must get a new name.
            self._rank.part(VirtualClock).skip(max(spec.restarted_at - time.time(), 0))
            self._probes.note_restart()
        if spec.may_restart:
            self._probes.start()

    def _report(self) -> list[object]:
        # A script that goes by the count has no need to look before it is restarted.
        return [time.time(), *self._probes.stop(), *(["/"] if self._counts_restarts else [])]

    def _before_pass(self) -> None:
        if self._may_be_killed:
            answer = wire.before_pass(self._rank.steps.passes + 1, self._has_writer_thread, *self._report())
            self._may_be_killed = answer == ["1"]

    def _use_file(self, proceed: Function, use: FileUse, act: Function) -> Any:
        may_be_killed = use.writes and self._may_be_killed and self._rank.steps.passes > 0
        is_killed = may_be_killed and wire.may_kill_save(os.path.realpath(use.path)) == ["1"]
        result = proceed(use, act)
        if is_killed:
            if os.path.isfile(use.path):
                os.truncate(use.path, os.lstat(use.path).st_size // 2)
            wire.kill_job()
        return result

    def _start_thread(self, proceed: Function, thread: threading.Thread) -> None:
        # Python waits for such a thread before it exits, as it must for one that saves.
        self._has_writer_thread |= (
            self._rank.steps.passes > 0 and not thread.daemon and not self._rank.is_off_the_record
        )
        proceed(thread)

    def finish(self, site: int) -> None:
        if self._may_restart:
            wire.job_exit(site, *self._report())

    def refusal_evidence(self, error: BaseException) -> list[object]:
        """Empty unless this may be a restarted job that will not start over its own output.

        The engine has the last word, since it knows which files the job wrote.
        """
        history = self._probes
        if not history.is_restarted:
            return []
        raiser = _code_that_raised(error)
        is_own = isinstance(error, SystemExit) or (raiser is not None and is_users[raiser.co_filename])
        is_deliberate = is_own or raiser in history.last_callers
        lacks_a_file = history.last_was_missing or isinstance(error, FileNotFoundError)
        if isinstance(error, FileExistsError) or (
            is_deliberate and self._rank.steps.passes == 0 and not lacks_a_file
        ):
            return [is_own, self._rank.steps.passes > 0, *sorted(map(os.path.realpath, history.files_read))]
        return []
