"""Copies a rank during its set-up, so that later runs can fork it. script/snapshots.hpp is the other end.

The script must not notice. So forks go round Python's at-fork handlers, which would reseed `random`, and
nothing here reads the script's clocks or asks the engine a question.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import re
import signal
import sys
import time
from typing import Any, NoReturn

from .._base.descriptors import move_descriptor, read_text
from .._base.events import Function
from .._base.processes import exit_now
from .._hooks import loaders, processes, threads
from .._hooks.registry import called_by_user
from .._rank import Rank, RankSpec, wire
from .._rank.channel import Channel
from .._rank.payloads import PayloadFile
from .._rank.transcript import Transcript
from . import forking
from .fork_resources import CannotCopy, ForkResources, held_now

_MAX_SNAPSHOTS = 8
# The CPU time since the last snapshot that is worth another: in seconds, and as a share of all so far.
# Less would not pay, since a snapshot has lost the warm parent's huge pages and is slower to fork.
_BEFORE_A_CHOICE = 0.08, 1 / 20
_BEFORE_A_CALL = 0.16, 1 / 4

_fork = ctypes.PyDLL(None).fork


def _private_bytes() -> int:
    found = re.search(r"Private_Dirty: *(\d+) kB", read_text("/proc/self/smaps_rollup"))
    return int(found[1]) << 10 if found else 0


class Snapshots:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._engine = rank, rank.engine
        self._spec: RankSpec
        self._harmless: set[object] = set()
        self._taken = 0
        self._seconds_at_last = 0.0
        processes.GET_PID.subscribe(self._get_pid)
        loaders.ITERATE.subscribe(self._before_helpers)
        threads.START.subscribe(self._before_helpers)
        rank.engine.before_question.subscribe(self._before_question)

    def start(self, spec: RankSpec) -> None:
        """Call it before the engine's first answer, and after opening what all of a run's processes share."""
        if "tqdm" in sys.modules:
            sys.modules["tqdm"].tqdm.monitor_interval = 0  # Or a thread would watch its bars.
        if spec.may_snapshot:
            self._spec, self._harmless = spec, held_now()
            self._engine.keep(Transcript())

    def _get_pid(self, proceed: Function) -> Any:
        if self._engine.transcript is not None and called_by_user():  # It may remember the number.
            self._engine.transcript.spoil()
        return proceed()

    def _consider(self, least_seconds: float, least_share: float) -> None:
        if self._engine.transcript is None or not self._engine.on_main_thread_of_rank:
            return
        if (
            self._rank.steps.passes
            or self._taken == _MAX_SNAPSHOTS
            or not self._engine.transcript.is_complete
        ):
            self._engine.keep(None)
            wire.no_more_snapshots()
            return
        seconds = time.process_time()
        if seconds - self._seconds_at_last < max(least_seconds, least_share * seconds):
            return
        with contextlib.suppress(CannotCopy, OSError):
            held = ForkResources(self._harmless)
            self._taken += 1
            self._take(self._engine.transcript, held)
        self._seconds_at_last = time.process_time()

    def _take(self, said: Transcript, held: ForkResources) -> None:
        """Returns in this process, and again in each fork of the snapshot."""
        channel = self._engine.channel()
        channel.send_bytes(channel.frame(wire.TAKE_SNAPSHOT, _private_bytes()))
        _, descriptors = channel.receive_with_descriptors()
        if not descriptors:
            return
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        # Forked twice, the snapshot is no child of the script's, and the warm parent adopts it.
        if (child := _fork()) == 0:
            if _fork() != 0:
                exit_now(0)
            self._live_as_snapshot(Channel(descriptors[0]), said, held)
        else:
            os.close(descriptors[0])
            with contextlib.suppress(ChildProcessError):
                if child > 0:
                    os.waitpid(child, 0)
            if signal.SIGCHLD in signal.sigpending():
                signal.sigwait({signal.SIGCHLD})
        signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)

    def _live_as_snapshot(self, channel: Channel, said: Transcript, held: ForkResources) -> None:
        """Returns only in a fork that has caught up with its run."""
        collecting = gc.isenabled()
        gc.disable()
        self._engine.keep(None)
        try:
            spec = self._serve(channel)
            move_descriptor(spec.socket, self._spec.socket)
            move_descriptor(spec.log, self._spec.log)
            self._rank.part(PayloadFile).move_to(spec.payloads)
            if not said.replay(self._engine.channel()):
                self._miss()
            held.make_own()
        except (EOFError, ConnectionError):
            exit_now(1)
        except Exception:
            self._miss()
        if collecting:
            gc.enable()

    def _serve(self, channel: Channel) -> RankSpec:
        os.setpgid(0, 0)
        # The engine learns of the first rank's death only when nobody holds that rank's socket.
        for descriptor in (self._spec.socket, self._spec.log):
            move_descriptor(os.open(os.devnull, os.O_RDONLY), descriptor)
        channel.send(os.getpid())
        while True:
            request = forking.serve(channel, _fork)
            if isinstance(request, RankSpec):
                return request
            forking.end_descendants()
            channel.send("ready")

    def _miss(self) -> NoReturn:
        with contextlib.suppress(OSError):
            self._engine.channel().send_bytes(Channel.frame(wire.SNAPSHOT_MISSED))
        exit_now(0)

    def _before_question(self, verb: str) -> None:
        self._consider(*(_BEFORE_A_CHOICE if verb == "vary" else _BEFORE_A_CALL))

    def _before_helpers(self, proceed: Function, *args: Any, **kwargs: Any) -> Any:
        """With a thread or a loader's workers running, it would be too late."""
        self._consider(*_BEFORE_A_CHOICE)
        return proceed(*args, **kwargs)
