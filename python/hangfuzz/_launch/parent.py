"""The warm parent: imports torch and the script's libraries once, then forks a process per rank."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import os
import signal
import sys
import warnings
from typing import Any

from .._base import ownership, processes, stage
from .._base.failures import BadInput, own_failure
from .._base.requirements import import_torch
from .._base.target import Target
from .._rank import Job, Rank, RankSpec
from .._rank.channel import PARENTS_LINK, Channel
from .._sandbox import Sandbox
from .._source.rewriting import Rewriter
from .._source.survey import survey
from .._source.syntax import check_syntax
from . import descendants, environment, forking
from .line import per_rank
from .simulated_driver import ParentDriver
from .warm_imports import WarmImports

# Torch imports these when a job first needs them.
_ALWAYS_NEEDED = ("torch._dynamo", "numpy.random")
_TYPES: dict[str, Any] = {"step-time": float, "allowance": float}
_TYPES |= dict.fromkeys(
    ("shrink-model", "whole-inner-loops", "allow-network", "forks-often", "is-searched", "may-grow"), bool
)


def _read_job() -> Job:
    """Without its file, which may be one that the launch line has made in the sandbox."""
    gpus, is_probe, parameters, *words = sys.argv[1:]
    given: dict[str, Any] = {}
    for key, value in (assignment.split("=") for assignment in parameters.split()):
        given[key.replace("-", "_")] = _TYPES.get(key, int)(value)
    given["local_disks"] = tuple(filter(None, os.environ.get("HANGFUZZ_LOCAL_DISKS", "").split(os.pathsep)))
    return Job(Target.parse(words, per_rank.of_this_job().folder), "", int(gpus), is_probe == "1", **given)


def _with_file(job: Job) -> Job:
    job.target.enter_path()
    file = job.target.find_file()
    ownership.claim(file)
    check_syntax(file)
    return dataclasses.replace(job, file=file)


def _serve(channel: Channel) -> None:
    descendants.children()  # While its list can be opened for certain.
    stage.show("importing")
    rank = Rank(_read_job())
    rank.part(Sandbox).enter(refuse_network=not rank.job.allow_network)
    job = rank.job = _with_file(rank.job)
    facts, line = survey(job.file), per_rank.of_this_job()
    may_spawn = facts.may_spawn and not line.is_a_rank
    environment.forget_outer_launcher(facts)
    if job.is_probe and not may_spawn:
        channel.send(False, False, False)
        return
    if job.is_probe:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(1, 2)
    rank.engine.connect(channel, is_rank=False)
    os.register_at_fork(after_in_child=rank.engine.disconnect)
    rank.drive_by(ParentDriver())
    warming = rank.part(WarmImports)
    with warming.importing_torch():
        import_torch()
        from . import rank_main

        rank_main.install(rank)
    for file in facts.files:  # Now, so that no rank has to. A rank that imports a bad one reports it.
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            rank.part(Rewriter).compile(file)
    imports = [*((name, []) for name in _ALWAYS_NEEDED), *facts.libraries]
    tried: set[str] = set()
    differing = environment.names_for(facts) | facts.variables_set | line.variables.keys()
    while True:
        if imports:
            warming.warm(imports, differing)
            gc.freeze()
            if job.forks_often:
                forking.gather_heap()
        processes.die_with_parent(0)  # From here on it must outlive the engine, to end the ranks.
        channel.send(may_spawn, facts.uses_sets, warming.counted_gpus)
        request = forking.serve(channel)
        if isinstance(request, RankSpec):
            rank_main.run(rank, request)
        _, snapshots, *modules = request
        descendants.end_all(spared=set(map(int, snapshots.split())))
        imports = [(name, []) for name in modules if name not in tried]
        tried.update(modules)


def main() -> None:
    processes.die_with_parent(signal.SIGKILL)
    if os.getsid(0) != os.getpid():
        os.setsid()  # Ctrl-C is for the engine alone.
    processes.adopt_orphans()
    gc.disable()
    # As torchrun does. A process with a pool of threads cannot be forked safely.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Or Hydra turns each error into an exit, and its line is lost.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    channel = Channel(PARENTS_LINK)
    try:
        _serve(channel)
    except (EOFError, ConnectionError):
        pass
    except BadInput as error:
        channel.send("error", "input", error)
    except Exception as error:
        channel.send("error", "unsupported", own_failure(error), "", 0)
    finally:
        descendants.end_all()
        processes.exit_now(0)
