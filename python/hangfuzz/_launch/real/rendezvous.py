"""Makes a replay lose the race between two groups that meet under one name.

A subgroup's first member gets a head start of up to a second, or they would connect by luck in some runs.
"""

from __future__ import annotations

from typing import Any

from ..._base.events import Function
from ..._hooks.clocks import real
from ..._hooks.distributed import NEW_GROUP
from .job_folder import JobFolder

_LONGEST_HEAD_START = 0.5


def install(job: JobFolder) -> None:
    """Such groups share their keys in the store, yet connect if each rank reads them at the right moment.

    The first members go ahead, so that one overwrites the other's address before anyone has read it.
    The rest follow a group at a time, so that both first members read the same peer.
    """
    head_start = min(_LONGEST_HEAD_START, job.timeout / 20)

    def new_group(
        proceed: Function,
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
        return proceed(size, index, members, backend, keys, name, **options)

    NEW_GROUP.subscribe(new_group)
