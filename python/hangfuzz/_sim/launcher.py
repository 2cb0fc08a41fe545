"""A script that starts its own ranks, with `mp.spawn` or `Process`.

It runs once, as their launcher. The processes that it starts are only noted; when it waits for
them, it forks one for each rank of the engine's.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

import torch.multiprocessing

from .._script import failures
from .._script.ownership import called_by_user
from .._script.patching import Function, replace, wrap
from . import endings, engine, forking, restart, sites

Program = Callable[[], object]


class _Launcher:
    def __init__(self, become_rank: Callable[[forking.Birth, Program], NoReturn]) -> None:
        self.programs: list[Program] = []
        self.spawns = 0
        self._become_rank = become_rank
        # If the script turns out to start no ranks it is run again, so its output is held till then.
        self._streams = os.dup(1), os.dup(2)
        self._held_output = os.memfd_create("hangfuzz-output")
        for stream in (1, 2):
            os.dup2(self._held_output, stream)

    def _release_output(self) -> None:
        for stream, original in enumerate(self._streams, 1):
            os.dup2(original, stream)
        os.write(1, os.pread(self._held_output, os.fstat(self._held_output).st_size, 0))

    def run_ranks(self) -> None:
        global _launcher
        if not self.programs:
            return
        sys.stdout.flush()
        if not self.spawns:
            self._release_output()
        self.spawns += 1
        channel = engine.channel()
        channel.send("spawn", len(self.programs))
        birth = forking.serve(channel, sites.line_in_dump)
        if isinstance(birth, forking.Birth):
            _launcher = None
            self._become_rank(birth, self.programs[birth.rank])
        self.programs = []
        engine.era = f" (spawn {self.spawns + 1})"


_launcher: _Launcher | None = None


class _Ranks:
    """Stands for torch's ProcessContext, and for the handle inside a Process."""

    pid = sentinel = returncode = 0
    processes = ()

    def __init__(self, launcher: _Launcher) -> None:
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


def _start_processes(
    fn: Function, args: Any = (), nprocs: int = 1, join: bool = True, *rest: Any, **options: Any
) -> Any:
    if _launcher is None:
        engine.unsupported("a rank starts processes of its own with torch.multiprocessing")
    if nprocs < 1:
        engine.reject("the script starts no ranks. If it starts one for each GPU, it needs --backend nccl")
    _launcher.programs += [functools.partial(fn, index, *args) for index in range(nprocs)]
    ranks = _Ranks(_launcher)
    return None if join and ranks.join() else ranks


def _start_process(original: Function, process: Any) -> None:
    if _launcher is None or not called_by_user(depth=2):
        original(process)
        return
    _launcher.programs.append(process.run)
    process._popen = _Ranks(_launcher)
    process._sentinel = 0


def _join_process(original: Function, process: Any, *args: Any, **kwargs: Any) -> None:
    if _launcher is not None and len(_launcher.programs) == 1 and not _launcher.spawns:
        resign()  # One process is a helper, such as one that prepares the data.
    original(process, *args, **kwargs)


def install() -> None:
    spawn = sys.modules["torch.multiprocessing.spawn"]
    replace([spawn, torch.multiprocessing], start_processes=_start_processes)
    wrap(BaseProcess, "start", _start_process)
    wrap(BaseProcess, "join", _join_process)


def start(become_rank: Callable[[forking.Birth, Program], NoReturn]) -> None:
    global _launcher
    _launcher = _Launcher(become_rank)


def resign() -> NoReturn:
    if _launcher is not None and _launcher.spawns:
        engine.unsupported("the process that starts the ranks joins a process group itself")
    engine.leave("finish")


def finish(error: BaseException | None, has_spawned_before: bool) -> NoReturn:
    """`has_spawned_before` is about the job's earlier life."""
    assert _launcher is not None
    if error is None or failures.is_success(error):
        _launcher.run_ranks()  # Python waits for a program's processes when it ends.
    elif _launcher.spawns or has_spawned_before:
        endings.end_if_own_error(error)
        site = sites.describe_error(error)
        described = site.file, site.line, failures.summary_of(error), failures.traceback_of(error)
        engine.leave("fail", *described, *([] if _launcher.spawns else restart.refusal_evidence(error)))
    engine.leave("finish")
