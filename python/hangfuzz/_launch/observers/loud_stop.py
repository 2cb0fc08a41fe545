"""Tells the engine of a rank that meets an injected error by leaving through `destroy_process_group`."""

from __future__ import annotations

import sys
from typing import Any

import torch.distributed as dist

from ..._base.events import Function
from ..._base.failures import chain_of, is_injected, summary_of, traceback_of
from ..._hooks.distributed import DESTROY_GROUP
from ..._rank import current, wire


def _destroy(proceed: Function, group: Any = None) -> None:
    if current().engine.on_main_thread_of_rank and group in (None, dist.group.WORLD):
        # Set inside an `except` block, and inside a `finally` block that an error passes through.
        error = next(filter(is_injected, chain_of(sys.exc_info()[1])), None)
        if error is not None:
            site = wire.number_of(current().sites.describe_error(error))
            wire.leaving(site, summary_of(error), traceback_of(error))
    proceed(group)


def install() -> None:
    DESTROY_GROUP.subscribe(_destroy)
