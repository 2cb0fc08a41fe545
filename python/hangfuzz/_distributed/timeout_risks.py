"""Warnings about work that may outlast a timeout. No run can know how long real work takes.

Long work is reading a loader to its end, or running the model three times or more. A plain save is not.
"""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from .._base.events import Function
from .._hooks.loaders import Fetch, Loaders
from .._rank import Rank, wire
from .._variations import Forwards

_FORWARDS_OF_A_LOOP = 3
_NCCLS_TIMEOUT, _OTHERS_TIMEOUT = timedelta(minutes=10), timedelta(minutes=30)


def is_default(timeout: timedelta, backend: str) -> bool:
    return timeout == (_NCCLS_TIMEOUT if backend == "nccl" else _OTHERS_TIMEOUT)


class TimeoutRisks:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._forwards = rank, rank.part(Forwards)
        self._world_timeout: timedelta | None = None  # If the script has set one.
        # Since the last call: where it stood, and the line of a loop that has read a loader to its end.
        self._forwards_before = self._passes_before = 0
        self._loop: int | None = None
        self._has_read = False
        rank.part(Loaders).pass_began.subscribe(self._begin_pass)
        rank.part(Loaders).batch.subscribe(self._next_batch)

    def note_world(self, timeout: timedelta, backend: str) -> None:
        self._world_timeout = None if is_default(timeout, backend) else timeout

    def lost_timeout(self, timeout: timedelta, backend: str) -> tuple[int, str] | None:
        """For a subgroup that is being made: the warning to give if it is ever used."""
        if self._world_timeout is None or self._world_timeout <= timeout or not is_default(timeout, backend):
            return None
        return wire.here(), (
            f"this group has the default timeout of {timeout.total_seconds():g} s, and not the "
            f"{self._world_timeout.total_seconds():g} s that init_process_group was given: pass it here too"
        )

    def _begin_pass(self, iterator: Any) -> None:
        iterator._hangfuzz_calls_before = self._rank.driver.calls

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        self._has_read = True
        try:
            return proceed(iterator, fetch)
        except StopIteration:
            if iterator._hangfuzz_calls_before == self._rank.driver.calls and iterator._num_yielded > 1:
                self._loop = wire.here()
            raise

    def before_call(self, call: str, members: int, default_timeout: timedelta | None) -> None:
        """`call` names it alike on all members. The engine warns if only some have worked before it."""
        forwards, passes = self._forwards.passes - self._forwards_before, self._rank.steps.passes
        has_looped = self._loop is not None or (
            forwards >= _FORWARDS_OF_A_LOOP and passes == self._passes_before
        )
        if default_timeout and members > 1 and (forwards or self._has_read):
            site = -1 if not has_looped else wire.here() if self._loop is None else self._loop
            wire.worked(call, members, site, default_timeout.total_seconds())
        self._forwards_before, self._passes_before = self._forwards.passes, passes
        self._loop, self._has_read = None, False
