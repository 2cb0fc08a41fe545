"""Ends a real job in which a call waits too long, once every rank has dumped its Flight Recorder."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType

from ..._base.ownership import OURS, users_line_in
from ..._hooks.clocks import real
from .job_folder import JobFolder

_LOOK_EVERY = 0.25
_TIME_TO_DUMP = 2.0  # That the other ranks get, since torchrun kills them when one ends.
_STATUS_AFTER_HANG = 1
# A host that stands here is waiting for other ranks, in a way that the recorder may not see.
_WAITING_PLACES = ("torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py")


def _recorders() -> list[Callable[..., bytes]]:
    c10d = getattr(sys.modules.get("torch._C"), "_distributed_c10d", None)
    return [getattr(c10d, name) for name in ("_dump_fr_trace", "_dump_nccl_trace") if hasattr(c10d, name)]


def dump(job: JobFolder, rank: int) -> None:
    for number, recorder in enumerate(_recorders()):
        recorded = pickle.loads(recorder())
        for entry in recorded.get("entries", []):
            entry["frames"] = [
                frame for frame in entry.get("frames", []) if not frame["filename"].startswith(OURS)
            ]
        if recorded.get("entries"):
            (job.folder / "dumps" / f"recorder{number}_rank_{rank}").write_bytes(pickle.dumps(recorded, 2))


def _oldest_unfinished_call() -> object:
    for recorder in _recorders():
        for entry in pickle.loads(recorder(includeStackTraces=False, onlyActive=True)).get("entries", []):
            if not entry["retired"]:
                return entry["record_id"]
    return None


def _main_frame() -> FrameType | None:
    return sys._current_frames().get(threading.main_thread().ident or 0)


def _watch(job: JobFolder, rank: int) -> None:
    waits_for: object = None
    since = real.monotonic()
    while not job.is_ending() and real.monotonic() - since < job.timeout:
        real.sleep(_LOOK_EVERY)
        frame = _main_frame()
        # The frame is held, so that a later call cannot be taken for this one.
        in_call = frame if frame is not None and frame.f_code.co_filename.endswith(_WAITING_PLACES) else None
        now_waits_for = _oldest_unfinished_call(), in_call
        if now_waits_for != waits_for or now_waits_for == (None, None):
            waits_for, since = now_waits_for, real.monotonic()

    file, line = users_line_in(traceback.extract_stack(_main_frame()))
    dump(job, rank)
    job.note_ending(rank, "stands" if job.is_ending() else "waits", file, line)
    let_others_dump()
    os._exit(_STATUS_AFTER_HANG)


def let_others_dump() -> None:
    real.sleep(_TIME_TO_DUMP)


def start(job: JobFolder, rank: int) -> None:
    threading.Thread(target=_watch, args=(job, rank), name="hangfuzz watchdog", daemon=True).start()
