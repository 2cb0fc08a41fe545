"""Copies a rank during its set-up, so that later runs can fork it. python/snapshots.hpp is the other end.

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
import threading
import time
from typing import Any, NoReturn

from torch.utils.data import DataLoader

from .._script.built_ins import replace_built_in
from .._script.lifetime import exit_now
from .._script.ownership import called_by_user
from .._script.patching import Function, wrap
from .._vary import timing
from . import belongings, engine, forking, payloads, sites, transcript
from .belongings import Belongings, CannotCopy
from .wire import Channel

_MOST_SNAPSHOTS = 8
# The CPU time since the last snapshot that is worth another: in seconds, and as a share of all so far.
# Less would not pay, since a snapshot has lost the warm parent's huge pages and is slower to fork.
_BEFORE_A_FORK_IN_THE_ROAD = 0.08, 1 / 20
_BEFORE_A_CALL = 0.16, 1 / 4

_fork = ctypes.PyDLL(None).fork
_birth: forking.Birth
_harmless: set[object] = set()
_taken = 0
_seconds_at_last = 0.0


def _stop() -> None:
    if transcript.current is not None:
        transcript.current = None
        engine.tell("snapshot.never")


def _private_bytes() -> int:
    found = re.search(r"Private_Dirty: *(\d+) kB", belongings.read_text("/proc/self/smaps_rollup"))
    return int(found[1]) << 10 if found else 0


def _consider(least_seconds: float, least_share: float) -> None:
    global _seconds_at_last, _taken
    if transcript.current is None or not engine.on_main_thread_of_rank():
        return
    if timing.steps or _taken == _MOST_SNAPSHOTS or not transcript.current.is_complete:
        _stop()
        return
    seconds = time.process_time()
    if seconds - _seconds_at_last < max(least_seconds, least_share * seconds):
        return
    with contextlib.suppress(CannotCopy, OSError):
        held = Belongings(_harmless)
        _taken += 1
        _take(transcript.current, held)
    _seconds_at_last = time.process_time()


def _take(said: transcript.Transcript, held: Belongings) -> None:
    """Returns in this process, and again in each fork of the snapshot."""
    channel = engine.channel()
    channel.send_bytes(channel.frame("snapshot.take", _private_bytes()))
    _, descriptors = channel.receive_with_descriptors()
    if not descriptors:
        return
    unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    # Forked twice, the snapshot is no child of the script's, and the warm parent adopts it.
    if (child := _fork()) == 0:
        if _fork() != 0:
            exit_now(0)
        _live_as_snapshot(Channel(descriptors[0]), said, held)
    else:
        os.close(descriptors[0])
        with contextlib.suppress(ChildProcessError):
            if child > 0:
                os.waitpid(child, 0)
        if signal.SIGCHLD in signal.sigpending():
            signal.sigwait({signal.SIGCHLD})
    signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)


def _live_as_snapshot(channel: Channel, said: transcript.Transcript, held: Belongings) -> None:
    """Returns only in a fork that has caught up with its run."""
    collecting = gc.isenabled()
    gc.disable()
    transcript.current = None
    try:
        birth = _serve(channel)
        belongings.move_descriptor(birth.socket, _birth.socket)
        belongings.move_descriptor(birth.log, _birth.log)
        payloads.move_to(birth.payloads)
        if not said.replay(engine.channel()):
            _miss()
        held.make_own()
    except (EOFError, ConnectionError):
        exit_now(1)
    except Exception:
        _miss()
    if collecting:
        gc.enable()


def _serve(channel: Channel) -> forking.Birth:
    os.setpgid(0, 0)
    # The engine learns of the first rank's death only when nobody holds that rank's socket.
    for descriptor in (_birth.socket, _birth.log):
        belongings.move_descriptor(os.open(os.devnull, os.O_RDONLY), descriptor)
    channel.send(os.getpid())
    while True:
        request = forking.serve(channel, sites.line_in_dump, _fork)
        if isinstance(request, forking.Birth):
            return request
        forking.end_descendants()
        channel.send("ready")


def _miss() -> NoReturn:
    with contextlib.suppress(OSError):
        engine.channel().send_bytes(Channel.frame("snapshot.missed"))
    exit_now(0)


def _before_question(verb: str) -> None:
    _consider(*(_BEFORE_A_FORK_IN_THE_ROAD if verb == "vary" else _BEFORE_A_CALL))


def _before_helpers(original: Function, *args: Any, **kwargs: Any) -> Any:
    """With a thread or a loader's workers running, it would be too late."""
    _consider(*_BEFORE_A_FORK_IN_THE_ROAD)
    return original(*args, **kwargs)


def install() -> None:
    getpid = os.getpid

    def watched_getpid() -> int:
        if transcript.current is not None and called_by_user():  # It may remember the number.
            transcript.current.is_complete = False
        return getpid()

    replace_built_in(os, "getpid", watched_getpid)
    wrap(DataLoader, "__iter__", _before_helpers)
    wrap(threading.Thread, "start", _before_helpers)


def start(birth: forking.Birth) -> None:
    """Call it before the engine's first answer, and after opening what all of a run's processes share."""
    global _birth
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.monitor_interval = 0  # Or a thread would watch its bars.
    if birth.may_snapshot:
        _birth = birth
        _harmless.update(belongings.held_now())
        transcript.current = transcript.Transcript()
        engine.before_question = _before_question
