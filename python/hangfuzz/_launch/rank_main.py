"""Puts a simulated rank together, and runs a forked process from its start to its end."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import gc
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from .. import _cuda, _network, _shrink, _truncate, _variations
from .._base import failures
from .._base.ownership import shown
from .._base.processes import exit_now
from .._base.requirements import untested_torch_note
from .._distributed import Futures, GpuListener, Groups, TimeoutRisks
from .._hooks import autograd, shortcuts, threads
from .._network.connections import NOTICE, Connections
from .._rank import Rank, RankSpec, current, wire
from .._rank.channel import Channel
from .._rank.job import Trial
from .._rank.sites import Site
from .._sandbox import Sandbox
from .._source.line_coverage import LineCoverage
from .._source.survey import survey
from .._source.syntax import last_line
from . import endings, environment, start_methods, warm_imports
from .console import Console
from .line import per_rank
from .observers import loud_stop
from .observers.contributions import Contributions
from .observers.replicas import Replicas
from .observers.stages import Stages
from .observers.step_ends import StepEnds
from .observers.training import Training
from .process_waits import ProcessWaits
from .restart import Restart
from .running import run_target
from .shutdown import Shutdown, forget_inherited
from .simulated_driver import SimulatedDriver
from .snapshots import Snapshots
from .spawning import Launcher, Program
from .thread_waits import ThreadWaits
from .virtual_clock import VirtualClock
from .warm_torch import warm_torch


def install(rank: Rank) -> None:
    """In the warm parent. All of it lies dormant until a process is forked.

    The order matters: an event's earlier subscriber hears first, and a hook's is nearer the target.
    """
    _cuda.install(rank.job.gpus)
    shortcuts.install()
    start_methods.install()
    warm_torch()
    autograd.count_steps(rank)
    for hook in (threads.START, threads.SUBMIT):
        hook.subscribe(rank.engine.turns.giving_work)
    for hook in threads.WAITS:
        hook.subscribe(rank.engine.turns.waiting)
    _truncate.install(rank)
    for kind in (Groups, Futures, Launcher, Replicas, Restart, Snapshots, ThreadWaits, ProcessWaits):
        rank.part(kind)
    _variations.install(rank)
    _shrink.install(rank)
    for later in (VirtualClock, StepEnds, Training, LineCoverage, TimeoutRisks):
        rank.part(later)
    loud_stop.install()
    _network.install(rank)
    sandbox = rank.part(Sandbox)
    proxy_ports = rank.part(Connections).listen_to(sandbox.take_destinations)
    sandbox.watch_network(not rank.job.allow_network, NOTICE, proxy_ports)
    rank.part(Contributions)
    if rank.job.allowance is not None:
        rank.part(_truncate.WorkMeter)
    rank.stopping.subscribe(lambda: _report_values(rank, " (as --steps stops the job)"))


def run(rank: Rank, spec: RankSpec) -> NoReturn:
    try:
        forget_inherited()
        gc.enable()
        sys.dont_write_bytecode = True
        with contextlib.suppress(OSError):  # If memory runs out, the kernel is to kill a rank first.
            Path("/proc/self/oom_score_adj").write_text("1000")
        rank.part(Console)
        rank.plan_known.emit(spec.planned)
        line = per_rank.of_this_job()
        line.enter(spec.rank, spec.local_rank)
        if spec.is_launcher:
            _run_launcher(rank, spec)
        if not line.is_a_rank:
            os.environ.update(environment.variables_for(spec, survey(rank.job.file)))
        if line.variables:
            os.environ.update(environment.renumbered(spec, os.environ))
        _run_rank(rank, spec, functools.partial(run_target, rank, spec.rank, spec.local_rank))
    except Exception as error:
        if not rank.engine.is_connected:
            rank.engine.connect(Channel(spec.socket), is_rank=False)
        wire.unsupported(failures.own_failure(error))
    finally:
        exit_now(1)


def _wake(rank: Rank, spec: RankSpec) -> None:
    faulthandler.enable(spec.log, all_threads=False)
    faulthandler.register(signal.SIGRTMAX, spec.log, all_threads=False)
    rank.engine.page.open(spec.payloads)
    rank.engine.turns.start()
    rank.part(Snapshots).start(spec)
    listener = rank.part(GpuListener)
    rank.engine.connect(Channel(spec.socket), is_rank=not spec.is_launcher)
    _cuda.start(listener, spec.local_size if rank.job.gpus else None)
    rank.part(VirtualClock).start()
    rank.part(Restart).start(spec, survey(rank.job.file).variables_read)
    warm_imports.tell_rank()


def _run_launcher(rank: Rank, spec: RankSpec) -> NoReturn:
    _wake(rank, spec)
    rank.part(_variations.Seeds).seed_unseeded(-1 - spec.restarts)
    rank.part(ProcessWaits).watch_launcher()
    launcher = rank.part(Launcher)
    launcher.start(functools.partial(_run_rank, rank), spec.trial)
    # Whatever else it does, the script is not a launcher, and is started again as ranks.
    rank.part(Groups).joining.subscribe(lambda *place: rank.engine.is_rank or launcher.exit_as_it_joins())
    if spec.trial is Trial.AS_RANK:
        os.environ.update(environment.variables_for(spec, survey(rank.job.file)))
    rank.part(Shutdown).start(lambda: launcher.finish(None, spec.restarts > 0))
    launcher.finish(_run_program(rank, functools.partial(run_target, rank)), spec.restarts > 0)


def _run_rank(rank: Rank, spec: RankSpec, program: Program) -> NoReturn:
    _wake(rank, spec)
    rank.part(Groups).joining.subscribe(functools.partial(_check_place, spec))
    rank.drive_by(SimulatedDriver(rank, spec))
    if note := untested_torch_note():
        rank.driver.note(note)
    if rank.job.allowance is not None:
        rank.part(_truncate.WorkMeter).start(spec.world_size)
    if spec.rank == 0:
        rank.part(Stages)
    if spec.nodes > 1:
        layout = rank.part(_variations.Disks).lay_out(spec)
        rank.part(Sandbox).use_disks(**vars(layout))
    rank.started.emit(spec.rank + spec.restarts * spec.world_size)  # Another number after a restart.
    rank.part(Shutdown).start(lambda: _end_rank(rank, None, rank.sites.describe_stack()))
    error = _run_program(rank, program)
    end = Site(shown(rank.job.file), last_line(rank.job.file, rank.job.target.function))
    _end_rank(rank, error, end if error is None else rank.sites.describe_error(error))


def _end_rank(rank: Rank, error: BaseException | None, site: Site) -> NoReturn:
    try:
        rank.part(warm_imports.WarmImports).tell_imports()
        if error is not None and not failures.is_success(error):
            endings.report(error)
        rank.ending.emit()
        rank.part(Futures).wait_for_all()
        rank.part(Shutdown).report_unmade_calls()
        if not rank.job.target.function:  # A test may well build a model only to look at it.
            rank.part(Training).report()
        exit_site = wire.number_of(Site(site.file, site.line))
        wire.exit_at(exit_site)
        rank.part(Restart).finish(exit_site)
        _report_values(rank, "")
        wire.finish()
    except Exception as own:  # The script's frames, or its launcher's, may be above this one.
        wire.unsupported(failures.own_failure(own))


def _report_values(rank: Rank, when: str) -> None:
    with _cuda.suspended():
        rank.part(Contributions).report()
        rank.part(Replicas).report(when)


def _run_program(rank: Rank, program: Program) -> BaseException | None:
    """Runs a program, and what Python runs after one. Returns what ended it, if not its last line."""
    error = None
    try:
        program()
    except BaseException as raised:
        error = raised
    if not rank.engine.is_connected:  # The script forked, and this is its child.
        exit_now(0 if error is None or failures.is_success(error) else 1)
    if error is None or failures.is_success(error):
        rank.part(Shutdown).run()
    return error


def _check_place(spec: RankSpec, rank: int, size: int) -> None:
    if size != spec.world_size:
        endings.ask_for_more_ranks()
        wire.reject(f"the script asks for {size} ranks, but the run has {spec.world_size}: give -n {size}")
    driver, claim = current().driver, f"rank {rank}{current().engine.era}"
    if rank == spec.rank:
        driver.first(claim, str(spec.rank))
    elif driver.gather("claims", claim).count(claim) > 1 or driver.first(claim, str(spec.rank)) != str(
        spec.rank
    ):
        summary = f"two processes join the job as rank {rank}, so another rank never comes"
        wire.fail(wire.here(), True, summary, "")
    else:
        wire.unsupported(f"process {spec.rank} of the job calls itself rank {rank}")
