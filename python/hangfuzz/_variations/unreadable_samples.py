"""A data loader cannot read a sample, where the job would survive that."""

from __future__ import annotations

from types import FrameType
from typing import Any

from .._base.events import Function
from .._base.failures import injected
from .._hooks.files import OPEN
from .._hooks.loaders import Fetch, Loaders
from .._rank import Point, Rank
from .._source.try_blocks import point_if_survived

UNREADABLE = Point("sample.unreadable", "sample", "rank {rank} cannot read its data at attempt {occurrence}")


class UnreadableSamples:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._loaders = rank, rank.part(Loaders)
        self._loaders.batch.subscribe(self._next_batch)
        OPEN.subscribe(self._open)

    def _maybe_fail(self, within: FrameType | None = None) -> None:
        if (point := point_if_survived(UNREADABLE, OSError, within)) and self._rank.happens(point):
            raise injected(OSError(5, "Input/output error (injected by hangfuzz)"))

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        batch = proceed(iterator, fetch)
        self._maybe_fail()
        return batch

    def _open(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self._loaders.fetching is not None:
            self._maybe_fail(self._loaders.fetching)
        return proceed(*args, **kwargs)
