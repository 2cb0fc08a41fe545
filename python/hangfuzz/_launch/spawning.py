"""A script that starts its own ranks, with `mp.spawn` or `Process`.

It runs as their launcher. The processes that it starts are only noted; when it waits for
them, it forks one for each rank of the engine's.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from .._base import failures, stage
from .._base.descriptors import memory_file
from .._base.events import Function
from .._hooks import autograd, processes
from .._hooks.registry import called_by_user
from .._rank import Rank, RankSpec, wire
from .._rank.job import Trial
from . import endings, forking
from .restart import Restart

Program = Callable[[], object]


class _Ranks:
    """Stands for torch's ProcessContext, and for the handle inside a Process."""

    pid = sentinel = returncode = 0
    processes = ()

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def join(self, *args: Any, **kwargs: Any) -> bool:
        self._launcher.run_ranks()
        return True

    def wait(self, timeout: float | None = None) -> int:
        self._launcher.run_ranks()
        return 0

    poll = wait

    def pids(self) -> list[int]:
        return []

    def close(self) -> None:
        """The engine ends the ranks."""

    terminate = kill = close


class Launcher:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._become_rank: Callable[[RankSpec, Program], NoReturn] | None = None  # Set only in a launcher.
        self._programs: list[Program] = []
        self._spawns = 0
        self._trial = Trial.NONE
        processes.SPAWN.redirect(self._start_processes)
        processes.START.subscribe(self._start_process)
        processes.JOIN.subscribe(self._join_process)

    def start(self, become_rank: Callable[[RankSpec, Program], NoReturn], trial: Trial) -> None:
        self._become_rank, self._trial = become_rank, trial
        if trial is not Trial.NONE:
            autograd.BACKWARD.subscribe(self._end_trial)
        stage.show("seeing whether the script starts its own ranks")
        # If the script turns out to start no ranks it is run again, so its output is held till then.
        self._streams = os.dup(1), os.dup(2)
        self._held_output = memory_file("hangfuzz-output")
        for stream in (1, 2):
            os.dup2(self._held_output, stream)

    def _release_output(self) -> None:
        for stream, original in enumerate(self._streams, 1):
            os.dup2(original, stream)
        os.write(1, os.pread(self._held_output, os.fstat(self._held_output).st_size, 0))

    def run_ranks(self) -> None:
        if not self._programs or self._become_rank is None:
            return
        if self._trial is Trial.AS_RANK:
            wire.finish()
        sys.stdout.flush()
        if not self._spawns:
            self._release_output()
        self._spawns += 1
        channel = self._rank.engine.channel()
        channel.send(wire.SPAWN, len(self._programs))
        spec = forking.serve(channel)
        if isinstance(spec, RankSpec):
            become_rank, self._become_rank = self._become_rank, None
            become_rank(spec, self._programs[spec.rank])
        self._programs = []
        self._rank.engine.begin_era(f" (spawn {self._spawns + 1})")

    def _start_processes(
        self, fn: Function, args: Any = (), nprocs: int = 1, join: bool = True, *rest: Any, **options: Any
    ) -> Any:
        if self._become_rank is None:
            wire.unsupported("a rank starts processes of its own with torch.multiprocessing")
        if nprocs < 1:
            wire.reject("the script starts no ranks. If it starts one for each GPU, it needs --backend nccl")
        self._programs += [functools.partial(fn, index, *args) for index in range(nprocs)]
        ranks = _Ranks(self)
        return None if join and ranks.join() else ranks

    def _start_process(self, proceed: Function, process: Any) -> None:
        if self._become_rank is None or not called_by_user():
            proceed(process)
            return
        self._programs.append(process.run)
        process._popen = _Ranks(self)
        process._sentinel = 0

    def _join_process(self, proceed: Function, process: Any, *args: Any, **kwargs: Any) -> None:
        if self._become_rank is not None and len(self._programs) == 1 and not self._spawns:
            wire.no_launcher()  # One process is a helper, such as one that prepares the data.
        proceed(process, *args, **kwargs)

    def _end_trial(self, proceed: Function, *args: Any, **kwargs: Any) -> Any:
        if self._rank.engine.is_connected and self._become_rank is not None and not self._spawns:
            wire.trial_trains()
        return proceed(*args, **kwargs)

    def exit_as_it_joins(self) -> NoReturn:
        if self._become_rank is not None and self._spawns:
            wire.unsupported("the process that starts the ranks joins a process group itself")
        wire.no_launcher()

    def finish(self, error: BaseException | None, has_spawned_before: bool) -> NoReturn:
        """`has_spawned_before` is about the time before a restart."""
        if error is None or failures.is_success(error):
            self.run_ranks()  # Python waits for a program's processes when it ends.
        elif self._spawns or has_spawned_before:
            endings.end_if_own_error(error)
            site = self._rank.sites.describe_error(error)
            described = site.file, site.line, failures.summary_of(error), failures.traceback_of(error)
            wire.launcher_failed(
                *described, *([] if self._spawns else self._rank.part(Restart).refusal_evidence(error))
            )
        wire.finish()
