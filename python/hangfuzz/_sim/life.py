"""A forked process from its birth to its end."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from .. import _gpu, _length, _outside, _size, _vary
from .._script import failures, sources
from .._script.lifetime import exit_now
from .._script.ownership import shown
from . import (
    c10d,
    chooser,
    clock,
    console,
    endings,
    engine,
    environment,
    launcher,
    loud_stop,
    observations,
    operations,
    payloads,
    rehearsal,
    restart,
    shortcuts,
    shutdown,
    sites,
    snapshot,
    swallowed,
    threads,
    training,
    warming,
    work,
)
from .forking import Birth
from .wire import Channel

if TYPE_CHECKING:
    from .parent import Job

_FOR_LARGE_JOBS = (_size, _length, _outside)


def install(job: Job) -> None:
    """Prepares torch in the warm parent. All of it lies dormant until a process is born."""
    _gpu.install(job.gpus)
    shortcuts.install()
    rehearsal.rehearse()
    warming.watch_gpu_count()
    for part in (clock, threads, sites, c10d, work, launcher, observations, restart, snapshot, _vary):
        part.install()
    swallowed.install()
    training.install()
    loud_stop.install()
    for package in _FOR_LARGE_JOBS:
        package.install(job)


def live(job: Job, birth: Birth) -> NoReturn:
    try:
        shutdown.forget_inherited()
        gc.enable()
        sys.dont_write_bytecode = True
        _volunteer_for_memory_kill()
        console.start()
        if birth.is_launcher:
            _live_as_launcher(job, birth)
        os.environ.update(environment.variables_for(birth, sources.survey(job.file)))
        _live_as_rank(job, birth, job.target.run)
    except Exception as error:
        if not engine.is_connected():
            engine.connect(Channel(birth.socket), is_rank=False)
        engine.unsupported(failures.own_failure(error))
    finally:
        exit_now(1)


def _volunteer_for_memory_kill() -> None:
    try:
        with open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
    except OSError:
        pass


def _wake(job: Job, birth: Birth) -> None:
    faulthandler.enable(birth.log, all_threads=False)
    faulthandler.register(signal.SIGRTMAX, birth.log, all_threads=False)
    payloads.start(birth.payloads)
    threads.start()
    snapshot.start(birth)
    engine.connect(Channel(birth.socket), is_rank=not birth.is_launcher)
    _gpu.start(operations.Listener(), birth.local_size if job.gpus else None)
    clock.start()
    restart.start(birth, sources.survey(job.file).variables_read)
    warming.tell_rank()


def _live_as_launcher(job: Job, birth: Birth) -> NoReturn:
    _wake(job, birth)
    _vary.seed_unseeded(-1 - birth.restarts)
    launcher.start(lambda child, program: _live_as_rank(job, child, program))
    # Whatever else it does, the script is not a launcher, and is started again as ranks.
    c10d.before_first_group = lambda rank, size: launcher.resign()
    has_spawned_before = birth.restarts > 0
    shutdown.start(lambda: launcher.finish(None, has_spawned_before))
    launcher.finish(_run(job.target.run), has_spawned_before)


def _live_as_rank(job: Job, birth: Birth, program: Callable[[], object]) -> NoReturn:
    _wake(job, birth)
    c10d.before_first_group = lambda rank, size: _check_place(birth, rank, size)
    # The number sets its unseeded generators, which do not repeat in a second life.
    number = birth.rank + birth.restarts * birth.world_size
    _vary.start(chooser.Chooser(birth.world_size, _report_at_end), number, job.step_time)
    _size.start(job)
    _outside.start()
    training.start()
    shutdown.start(lambda: _end_rank(job, None, sites.describe_stack()))
    error = _run(program)
    last_line = sites.Site(shown(job.file), sources.last_line(job.file, job.target.function))
    _end_rank(job, error, last_line if error is None else sites.describe_error(error))


def _end_rank(job: Job, error: BaseException | None, site: sites.Site) -> NoReturn:
    try:
        engine.tell("imported", *warming.newly_imported())
        if error is not None and not failures.is_success(error):
            endings.report(error)
        _report_at_end()
        work.keep_promises()
        shutdown.report_unmade_calls()
        if not job.target.function:  # A test may well build a model only to look at it.
            training.report()
        exit_site = engine.number_of(site._replace(origin="", frames=""))
        engine.ask("call.exit", exit_site)
        restart.finish(exit_site)
        observations.report()
        engine.leave("finish")
    except Exception as own:  # The script's frames, or its launcher's, may be above this one.
        engine.unsupported(failures.own_failure(own))


def _report_at_end() -> None:
    _vary.finish()
    _length.finish()
    _outside.finish()


def _run(program: Callable[[], object]) -> BaseException | None:
    """Runs a program, and what Python runs after one. Returns what ended it, if not its last line."""
    error = None
    try:
        program()
    except BaseException as raised:
        error = raised
    if not engine.is_connected():  # The script forked, and this is its child.
        exit_now(0 if error is None or failures.is_success(error) else 1)
    if error is None or failures.is_success(error):
        shutdown.run()
    return error


def _check_place(birth: Birth, rank: int, size: int) -> None:
    if size != birth.world_size:
        engine.reject(f"the script asks for {size} ranks, but the run has {birth.world_size}: give -n {size}")
    if rank != birth.rank:
        engine.unsupported(f"process {birth.rank} of the job calls itself rank {rank}")
