"""Tells the engine of a rank that meets an injected error by leaving through `destroy_process_group`."""

from __future__ import annotations

import sys
import traceback
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from .._script.failures import chain_of, summary_of, traceback_of
from .._script.ownership import OURS
from .._script.patching import Function, replace, wrap
from . import engine, sites


def _was_injected(error: BaseException) -> bool:
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    # The script's own errors, such as a loader's StopIteration, may pass through those files too.
    is_injectable = isinstance(error, (torch.OutOfMemoryError, OSError))
    return is_injectable and bool(files) and files[-1].startswith(OURS + "_vary")


def _destroy(original: Function, group: Any = None) -> None:
    if engine.on_main_thread_of_rank() and group in (None, dist.group.WORLD):
        # Set inside an `except` block, and inside a `finally` block that an error passes through.
        error = next(filter(_was_injected, chain_of(sys.exc_info()[1])), None)
        if error is not None:
            site = engine.number_of(sites.describe_error(error))
            engine.tell("leaving", site, summary_of(error), traceback_of(error))
    original(group)


def install() -> None:
    wrap(c10d, "destroy_process_group", _destroy)
    replace([dist], destroy_process_group=c10d.destroy_process_group)
