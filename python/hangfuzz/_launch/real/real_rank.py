"""One real rank."""

from __future__ import annotations

import functools
import itertools
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..._base import failures, ownership
from ..._base.events import Function
from ..._base.processes import die_with_parent
from ..._base.target import Target
from ..._hooks import processes
from ..._hooks.registry import called_by_user, calling_frame
from ..._rank import Job, Rank, RankSpec, current
from .. import environment
from ..line import per_rank
from ..running import run_target
from . import shared_gpus, watchdog
from .job_folder import JobFolder


@functools.cache
def job() -> JobFolder:
    return JobFolder.load(Path(os.environ["HANGFUZZ_REAL_JOB"]))


def _inject_case(number: int) -> None:
    from ... import _truncate, _variations
    from ..._hooks import autograd
    from ..._network import offline
    from . import rendezvous
    from .replay_driver import ReplayDriver

    settings = current().job
    rank = Rank(
        Job(
            settings.target,
            settings.file,
            step_time=job().step_time,
            steps=job().steps,
            short_epochs=job().short_epochs,
            short_loops=job().short_loops,
            short_batches=job().short_batches,
        )
    )
    rank.drive_by(ReplayDriver(job(), number))
    offline.install(hubs_too=False)  # An injected fault does not belong among the user's experiments.
    autograd.count_steps(rank)
    _truncate.install(rank)
    _variations.install(rank)
    rendezvous.install(job())
    rank.plan_known.emit([point for point, _, _ in job().choices])
    rank.started.emit(number)


def _run(rank: int, program: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    die_with_parent(signal.SIGKILL)
    shared_gpus.claim_machine(job(), rank)
    if job().is_replay:
        _inject_case(rank)
    watchdog.start(job(), rank)
    try:
        program(*args, **kwargs)
    except BaseException as error:
        watchdog.dump(job(), rank)
        if failures.is_success(error):
            job().note_leaving(rank)
            raise
        file, line = ownership.users_line_in(traceback.extract_tb(error.__traceback__))
        job().note_ending(rank, "fails", file, line, failures.summary_of(error), failures.traceback_of(error))
        watchdog.let_others_dump()
        os._exit(1)
    watchdog.dump(job(), rank)
    job().note_leaving(rank)


def prepare(words: list[str]) -> Rank:
    target = Target.parse(words, per_rank.of_this_job().folder)
    target.enter_path()
    file = target.find_file()
    ownership.claim(file)
    return Rank(Job(target, file))


def _set_hash_seed(rank: int) -> bool:
    """Gives a replay the seed that its simulated rank had. Returns whether the variable has changed."""
    if not job().is_replay or os.environ.get("PYTHONHASHSEED", "random") not in ("", "random"):
        return False
    os.environ["PYTHONHASHSEED"] = str(int(job().choice("hash.seed", rank, 0) or 0))
    return True


def run_launcher(words: list[str]) -> None:
    """Runs a script that starts its own ranks, and has each of them begin here."""
    ranks = itertools.count()

    def start_rank(start: Function, process: Any) -> None:
        by_torch = getattr(calling_frame(), "f_globals", {}).get("__name__") == "torch.multiprocessing.spawn"
        if by_torch:  # Inside torch's own wrapper, which would swallow the error.
            function, index, *rest = process._args
            process._args = functools.partial(_run, index, function), index, *rest
        elif called_by_user() and process._target is not None:
            process._target = functools.partial(_run, next(ranks), process._target)
        start(process)

    processes.START.subscribe(start_rank)
    _set_hash_seed(-1)
    # Spawned processes must find this package as well as the script's modules.
    sys.path.append(os.path.dirname(os.path.dirname(ownership.OURS)))
    rank = prepare(words)
    per_rank.of_this_job().enter(0, 0)
    run_target(rank)


def main() -> None:
    rank = int(os.environ["RANK"])
    if _set_hash_seed(rank):
        os.execv(sys.executable, sys.orig_argv)
    prepare(sys.argv[1:])
    line, from_torchrun = per_rank.of_this_job(), dict(os.environ) | shared_gpus.place_of(job(), rank)
    local_rank = int(from_torchrun["LOCAL_RANK"])
    line.enter(rank, local_rank)
    place = RankSpec(False, rank, job().ranks, local_rank, shared_gpus.ranks_per_machine(job()))
    os.environ.update(environment.renumbered(place, line.variables))
    os.environ.update(
        {name: value for name, value in from_torchrun.items() if environment.tells_a_place(name)}
    )
    _run(rank, lambda: run_target(current(), rank, local_rank))
