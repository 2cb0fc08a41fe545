"""The environment variables that change where a host waits for a call, as a new group reads them."""

from __future__ import annotations

import os
from dataclasses import dataclass

import torch.distributed as dist

from .._rank import Rank, wire
from .._source.survey import survey

_DEBUG = "TORCH_DISTRIBUTED_DEBUG"


@dataclass(frozen=True)
class Waiting:
    checks_each_collective: bool  # DETAIL's wrapper: all members meet on the host first.
    wait_holds_host: bool  # Under NCCL.
    has_watchdog: bool  # Which ends the process at an NCCL call's timeout.


def _first_of(*names: str) -> str:
    return next((os.environ[name].lower() for name in names if name in os.environ), "")


class Variables:
    def __init__(self, rank: Rank) -> None:
        self._job = rank.job
        self._has_told_engine = False
        self._debug_at_start = ""
        rank.started.subscribe(self._start)

    def _start(self, seed: int) -> None:
        self._debug_at_start, self._has_told_engine = _first_of(_DEBUG), False

    def read(self) -> Waiting:
        if not self._has_told_engine:  # CUDA and NCCL read theirs once.
            self._has_told_engine = True
            theirs = sorted(item for item in os.environ.items() if item[0].startswith(("CUDA_", "NCCL_")))
            wire.environment(*(word for item in theirs for word in item))
        # A real torch reads the level as it is imported, which here was before the script began.
        is_set_in_time = _DEBUG in survey(self._job.file).variables_set_first
        level = _first_of(_DEBUG) if is_set_in_time else self._debug_at_start
        blocks = _first_of("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT") in ("1", "y", "yes", "t", "true")
        return Waiting(
            checks_each_collective=level == "detail" or dist.get_debug_level() == dist.DebugLevel.DETAIL,
            wait_holds_host=blocks,
            has_watchdog=not blocks and _first_of("TORCH_NCCL_ASYNC_ERROR_HANDLING") != "0",
        )
