"""Copies a rank while it waits for an answer, so that later runs can fork it. script/snapshots.hpp decides.

The script must not notice. So nothing here reads the script's clocks or asks the engine a question.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import posix
import random
import re
import signal
import sys
from typing import Any

from ..._base.descriptors import move_descriptor, read_text
from ..._base.events import Function
from ..._base.processes import exit_now
from ..._hooks import loaders, processes, threads
from ..._hooks.registry import called_by_user
from ..._rank import Rank, RankSpec, wire
from ..._rank.channel import Channel
from ..._rank.payloads import PayloadFile
from .. import descendants, forking
from .idle_threads import IdleThreads
from .loader_workers import LoaderWorkers
from .random_names import RandomNames
from .resources import CannotCopy, ForkResources, drop_descriptor, held_now

# It goes round Python's at-fork handlers, which the script could notice.
_fork = ctypes.PyDLL(None).fork


def _private_bytes() -> int:
    found = re.search(r"Private_Dirty: *(\d+) kB", read_text("/proc/self/smaps_rollup"))
    return int(found[1]) << 10 if found else 0


class _Surroundings:
    """All of a rank that a fork does not copy. Raises CannotCopy."""

    def __init__(self, workers: LoaderWorkers, harmless: set[object]) -> None:
        of_loaders = workers.helpers()
        if descendants.children_of_all_threads() - of_loaders.processes:
            raise CannotCopy
        self.threads = IdleThreads(but=of_loaders.threads)
        self.dropped = of_loaders.descriptors | self.threads.descriptors
        self.resources = ForkResources(harmless, self.dropped)
        self.process = posix.getpid()


class Snapshots:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._engine, self._workers = rank, rank.engine, rank.part(LoaderWorkers)
        self._spec: RankSpec | None = None  # If it may take any.
        self._harmless: set[object] = set()
        self._names = RandomNames()
        processes.GET_PID.subscribe(self._get_pid)
        loaders.ITERATE.subscribe(self._before_helpers)
        threads.START.subscribe(self._before_helpers)
        rank.engine.listeners["snapshot"] = self._consider

    def start(self, spec: RankSpec) -> None:
        """Call it before the engine's first answer, and after opening what all of a run's processes share."""
        if "tqdm" in sys.modules:
            sys.modules["tqdm"].tqdm.monitor_interval = 0  # Or a thread would watch its bars.
        if spec.may_snapshot:
            self._spec, self._harmless = spec, held_now()
            self._workers.start(spec)

    def _get_pid(self, proceed: Function) -> Any:
        if self._spec and self._engine.is_rank and called_by_user():  # It may remember the number.
            self._spec = None
            wire.no_more_snapshots()
        return proceed()

    def _before_helpers(self, proceed: Function, *args: Any, **kwargs: Any) -> Any:
        """Once they run, it may be too late."""
        if self._spec and self._rank.may_vary and self._rank.steps.passes == 0:
            wire.offer_snapshot()
        return proceed(*args, **kwargs)

    def _consider(self, fields: list[str]) -> None:
        """Returns in this process, and again in each fork of the snapshot."""
        spec, channel, surroundings = self._spec, self._engine.channel(), None
        with contextlib.suppress(CannotCopy, OSError):
            is_sound = self._engine.on_main_thread_of_rank and not self._engine.page.gap()
            if is_sound and _private_bytes() <= int(fields[0]):
                surroundings = _Surroundings(self._workers, self._harmless)
        channel.send_first(bool(spec and surroundings))
        if spec and surroundings:
            self._take(channel.receive_with_descriptors()[1][0], spec, surroundings)

    def _fork_this_thread(self) -> int:
        """With other threads, Python must be told, and would reseed `random`."""
        if len(posix.listdir("/proc/self/task")) == 1:
            return int(_fork())
        state, self._engine.is_being_copied = random.getstate(), True
        try:
            return posix.fork()
        finally:
            self._engine.is_being_copied = False
            random.setstate(state)

    def _take(self, link: int, spec: RankSpec, surroundings: _Surroundings) -> None:
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        # Forked twice, the snapshot is no child of the script's, and the warm parent adopts it.
        if (child := self._fork_this_thread()) == 0:
            if _fork() != 0:
                exit_now(0)
            self._live_as_snapshot(Channel(link), spec, surroundings)
        else:
            os.close(link)
            with contextlib.suppress(ChildProcessError):
                if child > 0:
                    os.waitpid(child, 0)
            signal.sigtimedwait({signal.SIGCHLD}, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)

    def _live_as_snapshot(self, channel: Channel, first: RankSpec, surroundings: _Surroundings) -> None:
        """Returns only in a fork that has joined its run."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            os.setpgid(0, 0)
            # The engine learns of the first rank's death only when nobody holds that rank's socket.
            for descriptor in (first.socket, first.log, *surroundings.dropped):
                drop_descriptor(descriptor)
            self._workers.replace()
            spec = self._serve(channel)
            move_descriptor(spec.socket, first.socket)
            move_descriptor(spec.log, first.log)
            self._harmless.add(f"socket:[{os.fstat(first.socket).st_ino}]")
            self._rank.part(PayloadFile).move_to(spec.payloads)
            surroundings.resources.make_own()
            self._names.inherit_from(surroundings.process)
            self._rank.resumed.emit(spec.planned)
            with self._rank.off_the_record():
                surroundings.threads.start_again()
            self._engine.channel().send_first(wire.SNAPSHOT_RESUMED)
        except Exception:
            exit_now(1)  # The run starts again, from an earlier snapshot.
        if collecting:
            gc.enable()

    def _serve(self, channel: Channel) -> RankSpec:
        channel.send(os.getpid())
        while True:
            request = forking.serve(channel, lambda spec: _fork())
            if isinstance(request, RankSpec):
                return request
            if request[0] == "suits":
                channel.send(bool(self._rank.suits.call(request[1:])))
            else:
                descendants.end_all()
                channel.send("ready")
