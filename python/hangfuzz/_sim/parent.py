"""The warm parent: imports torch and the script's libraries once, then forks a process per rank."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import warnings
from dataclasses import dataclass
from typing import Any

from .. import _sandbox
from .._script import lifetime, ownership, rewriting, sources
from .._script.failures import BadInput, own_failure
from .._script.requirements import import_torch
from .._script.target import Target
from . import environment, forking, warming
from .wire import PARENTS_LINK, Channel

# Torch imports these when a job first needs them.
_ALWAYS_NEEDED = ("torch._dynamo", "numpy.random")
_TYPES = {"step-time": float, "shrink-model": bool, "allow-network": bool, "forks-often": bool}


@dataclass(frozen=True)
class Job:
    target: Target
    file: str
    gpus: int  # On each node of the first run; 0 under Gloo.
    is_probe: bool  # All that is wanted is how many ranks the script starts itself.
    allow_network: bool = False
    forks_often: bool = False
    step_time: float | None = None
    steps: int | None = None
    short_epochs: int | None = None
    shape_only: int | None = None  # Elements.
    shrink_model: bool = False


def _read_job() -> Job:
    gpus, is_probe, parameters, *words = sys.argv[1:]
    target = Target.parse(words)
    target.enter_path()
    file = target.find_file()
    ownership.claim(file)
    sources.check_syntax(file)
    given: dict[str, Any] = {}
    for key, value in (assignment.split("=") for assignment in parameters.split()):
        given[key.replace("-", "_")] = _TYPES.get(key, int)(value)
    return Job(target, file, int(gpus), is_probe == "1", **given)


def _serve(channel: Channel) -> None:
    forking.children()  # While its list can be opened for certain.
    job = _read_job()
    survey = sources.survey(job.file)
    environment.recall(survey)
    if job.is_probe and not survey.may_spawn:
        channel.send(False, False, False)
        return
    if job.is_probe:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(1, 2)
    _sandbox.enter(refuse_network=not job.allow_network)
    with warming.importing_torch():
        import_torch()
        from . import life, observations, rehearsal, sites

        life.install(job)
    for file in survey.files:  # Now, so that no rank has to. A rank that imports a bad one reports it.
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            rewriting.compile_file(file)
    if survey.uses_sets:
        observations.watch_contributions()
    imports = [*((name, []) for name in _ALWAYS_NEEDED), *survey.libraries]
    tried: set[str] = set()
    while True:
        if imports:
            warming.warm(imports, survey.variables_set)
            gc.freeze()
            if job.forks_often:
                rehearsal.gather_heap()
        lifetime.die_with_parent(0)  # From here on it must outlive the engine, to end the ranks.
        channel.send(survey.may_spawn, survey.uses_sets, warming.counted_gpus)
        request = forking.serve(channel, sites.line_in_dump)
        if isinstance(request, forking.Birth):
            life.live(job, request)
        _, snapshots, *modules = request
        forking.end_descendants(spared=set(map(int, snapshots.split())))
        imports = [(name, []) for name in modules if name not in tried]
        tried.update(modules)


def main() -> None:
    lifetime.die_with_parent(signal.SIGKILL)
    if os.getsid(0) != os.getpid():
        os.setsid()  # Ctrl-C is for the engine alone.
    lifetime.adopt_orphans()
    gc.disable()
    environment.forget_outer_launcher()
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
        forking.end_descendants()
        os._exit(0)
