"""Makes a replay lose the race between two groups that meet under one name."""

from __future__ import annotations

from typing import Any

import torch.distributed.distributed_c10d as c10d

from .._script.clocks import real
from .._script.patching import Function, wrap
from .job import Job

_LONGEST_HEAD_START = 0.5


def install(job: Job) -> None:
    """Such groups share their keys in the store, yet connect if each rank reads them at the right moment.

    The first members go ahead, so that one overwrites the other's address before anyone has read it.
    The rest follow a group at a time, so that both first members read the same peer.
    """
    head_start = min(_LONGEST_HEAD_START, job.timeout / 20)

    def new_group(
        original: Function,
        size: int,
        index: int | None,
        members: list[int],
        backend: str,
        keys: object,
        name: str,
        **options: Any,
    ) -> Any:
        if members and index not in (None, 0):
            own = str(hash(tuple(members)))  # The same in every process, and short enough to settle.
            is_first = job.settle(f"members of group {name}", own) == own
            real.sleep(head_start if is_first else 2 * head_start)
        return original(size, index, members, backend, keys, name, **options)

    wrap(c10d, "_new_process_group_helper", new_group)
