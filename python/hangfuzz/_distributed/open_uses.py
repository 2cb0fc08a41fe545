"""Finds a use of a tensor that an asynchronous call of the job's may still have.

As in sim/open_accesses.hpp, the order rests on the rank's waits alone, and not on whether the call happens to
be over here.

Under Gloo too, a wait for a later call of the group counts as an order, and for a send, any later call's.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from torch import Tensor

from .. import _cuda
from .._base.batches import is_plain
from .._base.ownership import OURS, is_jobs
from .._rank import Rank, wire
from .._rank.payloads import Call
from .._shrink.storages import extent, is_dense

Stream = tuple[int, int]  # A device, and a number.

_MAX_OPEN = 64
_PASS_CALLS_ON = tuple(OURS + folder for folder in ("_cuda", "_hooks", "_distributed"))


class _Bytes(NamedTuple):
    storage: object
    begin: int
    end: int

    @staticmethod
    def of(tensor: Tensor) -> _Bytes | None:
        """Those that it has for certain: of a tensor with gaps, only the first element."""
        if not is_plain(tensor) or not tensor.is_cpu or tensor.numel() == 0:
            return None
        begin, end = extent(tensor)
        return _Bytes(tensor.untyped_storage(), begin, end if is_dense(tensor) else begin + tensor.itemsize)

    def overlaps(self, other: _Bytes) -> bool:
        return self.storage is other.storage and self.begin < other.end and other.begin < self.end

    def without(self, other: _Bytes) -> list[_Bytes]:
        if not self.overlaps(other):
            return [self]
        parts = self._replace(end=other.begin), self._replace(begin=other.end)
        return [part for part in parts if part.begin < part.end]


@dataclass(eq=False)
class OpenUse:
    op: str
    group: int
    number: int
    place: str
    reads: list[_Bytes]
    writes: list[_Bytes]
    over_on: set[Stream] = field(default_factory=set)  # The streams that have waited for it.
    followed_by: dict[int, int] = field(default_factory=dict)  # By group: its first call on such a stream.


def _bytes_of(tensors: Iterable[Tensor]) -> list[_Bytes]:
    return list(filter(None, map(_Bytes.of, tensors)))


def _callers(skipped: tuple[str, ...]) -> Iterable[str]:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return (file for file in files if not file.startswith(skipped))


def _is_made_by_the_job() -> bool:
    """DDP and FSDP wait for their own calls, and to watch them would slow every step."""
    inside = ("/distributed_c10d.py", "/c10d_logger.py", "/overrides.py", "/contextlib.py")
    return is_jobs(next((file for file in _callers((OURS,)) if not file.endswith(inside)), OURS))


class OpenUses:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._open: list[OpenUse] = []

    def begin(self, calls: Sequence[Call], number: int, stays_open: bool) -> None:
        """Call it with the simulated GPUs suspended."""
        reads = [tensor for call in calls for tensor in call.inputs]
        writes = [tensor for call in calls for tensor in call.outputs]
        if self._open:
            self._check(reads, writes, calls[0].group)
        for use in self._open:
            if any(map(_cuda.is_current_stream, use.over_on)):
                use.followed_by.setdefault(calls[0].group, number)
        if stays_open and (reads or writes) and _is_made_by_the_job():
            file, line, *_ = self._rank.sites.describe_stack()
            op = calls[0].op if len(calls) == 1 else "batch"
            read, written = _bytes_of(reads), _bytes_of(writes)
            if op == "all_gather" and read:  # In place, the rank's own part stays as it is.
                written = [part for whole in written for part in whole.without(read[0])]
            use = OpenUse(op, calls[0].group, number, f"{file}:{line}", read, written)
            self._keep([*self._open[1 - _MAX_OPEN :], use])

    def up_to(self, group: int, number: int) -> list[OpenUse]:
        """Those that a call follows. A later answer may prove that a send is over, whatever its group."""
        return [
            use
            for use in self._open
            if use.followed_by.get(group, number + 1) <= number
            or (use.number <= number and (use.group == group or not use.writes))
        ]

    def behind(self, stream: Stream) -> list[OpenUse]:
        return [use for use in self._open if stream in use.over_on]

    def order(self, uses: Iterable[OpenUse], stream: Stream) -> None:
        for use in uses:
            use.over_on.add(stream)
        if not _cuda.has_own_streams():
            self.close(self.behind(stream))

    def close(self, uses: Sequence[OpenUse]) -> None:
        """The host has waited for these."""
        if uses:
            self._keep([use for use in self._open if use not in uses])

    def close_all(self) -> None:
        self.close(self._open)

    def _keep(self, uses: list[OpenUse]) -> None:
        self._open = uses
        _cuda.watch_uses(self if uses else None)

    def may_object(self) -> bool:
        return not all(any(map(_cuda.is_current_stream, use.over_on)) for use in self._open)

    def see(self, reads: Sequence[Tensor], writes: Sequence[Tensor]) -> None:
        self._check(reads, writes, None)

    def _check(self, reads: Sequence[Tensor], writes: Sequence[Tensor], group: int | None) -> None:
        read, written = _bytes_of(reads), _bytes_of(writes)
        for use in self._open:
            if use.group == group or any(map(_cuda.is_current_stream, use.over_on)):
                continue
            for verb, touched, doing, held in (
                ("writes", written, "writing", use.writes),
                ("writes", written, "reading", use.reads),
                ("reads", read, "writing", use.writes),
            ):
                if any(one.overlaps(other) for one in touched for other in held) and self._is_the_jobs_use():
                    self._fail(
                        f"it {verb} memory that the {use.op} at {use.place} may still be {doing}: "
                        "first wait for that call, or for an event behind it"
                    )

    def _is_the_jobs_use(self) -> bool:
        """hangfuzz itself looks at tensors, to tell which ranks hold the same."""
        return self._rank.may_vary and not next(iter(_callers(_PASS_CALLS_ON))).startswith(OURS)

    def _fail(self, summary: str) -> NoReturn:
        wire.fail(wire.here(), True, summary, "")
        raise AssertionError("the engine does not answer a failure")
