"""Ends a real job in which a call waits too long, once every rank has dumped its Flight Recorder."""

from __future__ import annotations

import functools
import os
import pickle
import sys
import threading
import traceback
from types import FrameType

from ..._base.ownership import OURS, users_line_in
from ..._hooks.clocks import real
from .job_folder import JobFolder
from .recorders import Recorders

_LOOK_EVERY = 0.25
_TIME_TO_DUMP = 2.0  # That the other ranks get, since torchrun kills them when one ends.
_STATUS_AFTER_HANG = 1
# A host that stands here is waiting for other ranks, in a way that the recorder may not see.
_WAITING_PLACES = ("torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py")


@functools.cache
def _recorders() -> Recorders:
    return Recorders()


def dump(job: JobFolder, rank: int) -> None:
    for name, ring in _recorders().read().items():
        for entry in ring["entries"]:
            entry["frames"] = [
                frame for frame in entry.get("frames", []) if not frame["filename"].startswith(OURS)
            ]
        (job.folder / "dumps" / f"{name}_rank_{rank}").write_bytes(pickle.dumps(ring, 2))


def _main_frame() -> FrameType | None:
    return sys._current_frames().get(threading.main_thread().ident or 0)


def _waits() -> set[object]:
    frame = _main_frame()
    # The frame is held, so that a later call cannot be taken for this one.
    in_call = [frame] if frame is not None and frame.f_code.co_filename.endswith(_WAITING_PLACES) else []
    return {*_recorders().oldest_unfinished(), *in_call}


def _watch(job: JobFolder, rank: int) -> None:
    waits: set[object] = set()
    since = sorted_out = real.monotonic()
    while not job.is_ending():
        real.sleep(_LOOK_EVERY)
        is_overdue = real.monotonic() - since >= job.timeout
        # It costs more than a look, so it is only for an entry that lingers.
        if is_overdue or real.monotonic() - max(since, sorted_out) >= job.timeout / 8:
            _recorders().forget_abandoned()
            sorted_out = real.monotonic()
        earlier, waits = waits, _waits()
        if waits != earlier or not waits:
            since = real.monotonic()
        elif is_overdue:
            break

    file, line = users_line_in(traceback.extract_stack(_main_frame()))
    dump(job, rank)
    job.note_ending(rank, "stands" if job.is_ending() else "waits", file, line)
    let_others_dump()
    os._exit(_STATUS_AFTER_HANG)


def let_others_dump() -> None:
    real.sleep(_TIME_TO_DUMP)


def start(job: JobFolder, rank: int) -> None:
    _recorders()  # Before the script makes a group.
    threading.Thread(target=_watch, args=(job, rank), name="hangfuzz watchdog", daemon=True).start()
