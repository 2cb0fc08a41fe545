"""One real rank."""

from __future__ import annotations

import functools
import itertools
import os
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from .._script import clocks, failures, ownership
from .._script.lifetime import die_with_parent
from .._script.target import Target
from . import watchdog
from .job import Job


@functools.cache
def job() -> Job:
    return Job.load(Path(os.environ["HANGFUZZ_REAL_JOB"]))


def _inject_case(rank: int) -> None:
    from .. import _length, _vary
    from .._outside import offline
    from .._vary import timing
    from . import rendezvous
    from .chooser import Chooser

    clocks.install()
    clocks.show(lambda seconds, since_1970, by_user: timing.reading(seconds, by_user))
    offline.install(hubs_too=False)  # An injected fault does not belong among the user's experiments.
    _vary.install()
    rendezvous.install(job())
    _length.shorten(job().steps, job().short_epochs)
    _vary.start(Chooser(job(), rank), rank, job().step_time)


def _live(rank: int, program: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    die_with_parent(signal.SIGKILL)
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


def prepare(words: list[str]) -> Target:
    target = Target.parse(words)
    target.enter_path()
    ownership.claim(target.find_file())
    return target


def _set_hash_seed(rank: int) -> bool:
    """Gives a replay the seed that its simulated rank had. Returns whether the variable has changed."""
    if not job().is_replay or os.environ.get("PYTHONHASHSEED", "random") not in ("", "random"):
        return False
    os.environ["PYTHONHASHSEED"] = str(int(job().choice("hash.seed", rank, 0) or 0))
    return True


def run_launcher(words: list[str]) -> None:
    """Runs a script that starts its own ranks, and has each of them begin here."""
    start, ranks = BaseProcess.start, itertools.count()

    def start_rank(process: Any) -> None:
        by_torch = sys._getframe(1).f_globals["__name__"] == "torch.multiprocessing.spawn"
        if by_torch:  # Inside torch's own wrapper, which would swallow the error.
            function, index, *rest = process._args
            process._args = functools.partial(_live, index, function), index, *rest
        elif ownership.called_by_user() and process._target is not None:
            process._target = functools.partial(_live, next(ranks), process._target)
        start(process)

    BaseProcess.start = start_rank  # type: ignore[method-assign, assignment]
    _set_hash_seed(-1)
    # Spawned processes must find this package as well as the script's modules.
    sys.path.append(os.path.dirname(os.path.dirname(ownership.OURS)))
    prepare(words).run()


def main() -> None:
    rank = int(os.environ["RANK"])
    if _set_hash_seed(rank):
        os.execv(sys.executable, sys.orig_argv)
    _live(rank, prepare(sys.argv[1:]).run)
