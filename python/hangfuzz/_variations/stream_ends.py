"""A rank's stream of data that ends early."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torch.utils.data import IterableDataset

from .._base.events import Function
from .._hooks.loaders import CutShort, Fetch, Loaders
from .._rank import Point, Rank
from .._shrink.digests import fingerprint
from .._source.generators import Generators, own_source_of


class _Pass:
    """One pass over a stream. `counts` says, at the stream's own end, whether it was one that may be cut."""

    def __init__(self, rank: Rank, ended: dict[Point, bool], name: str, counts: Callable[[], bool]) -> None:
        story = f"rank {{rank}}'s stream {name} ends early, at item {{occurrence}}"
        self._end = Point(f"stream.end:{name}", "stream", story, f"{name} can end early on one rank")
        self._rank, self._ended, self._counts = rank, ended, counts
        self._cut = False

    def next(self, fetch: Fetch) -> Any:
        if self._cut:
            raise StopIteration
        calls = self._rank.driver.calls
        try:
            item = fetch()
        except StopIteration as end:
            if self._rank.driver.calls == calls and self._counts() and not isinstance(end, CutShort):
                self._ended[self._end] = True
            raise
        # A stream that talks to the other ranks may be agreeing with them on its end.
        if self._rank.driver.calls == calls:
            self._ended.setdefault(self._end, False)
            if self._rank.happens(self._end, fingerprint(item)):
                self._cut = self._ended[self._end] = True
                raise StopIteration
        return item


def _can_end_early(dataset: object) -> bool:
    if not isinstance(dataset, IterableDataset) or hasattr(dataset, "__len__"):
        return False
    # A library's wrapper round a stream is there to deal it out evenly.
    wraps = any(isinstance(part, IterableDataset) for part in getattr(dataset, "__dict__", {}).values())
    return not wraps or own_source_of(type(dataset)) is not None


class StreamEnds:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._ended: dict[Point, bool] = {}  # Whether each stream has been read to its end.
        rank.part(Loaders).pass_began.subscribe(self._begin_loader)
        rank.part(Loaders).batch.subscribe(self._next_batch)
        rank.part(Generators).fetcher.subscribe(self._begin_generator)
        rank.ending.subscribe(self._retract_endless)

    def _begin_loader(self, iterator: Any) -> None:
        dataset = iterator._dataset
        this_pass = _Pass(self._rank, self._ended, type(dataset).__name__, lambda: True)
        iterator._hangfuzz_stream = this_pass if _can_end_early(dataset) else None

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        stream = iterator._hangfuzz_stream
        return proceed(iterator, fetch) if stream is None else stream.next(lambda: proceed(iterator, fetch))

    def _begin_generator(self, proceed: Function, fetch: Fetch, name: str) -> Fetch:
        """One that is read to its end before any training is not a stream."""
        passes = self._rank.steps.passes
        this_pass = _Pass(self._rank, self._ended, name, lambda: self._rank.steps.passes > passes)
        return functools.partial(this_pass.next, proceed(fetch, name))

    def _retract_endless(self) -> None:
        """The script stopped reading these before their end, so for all we know they have none."""
        for point, has_ended in self._ended.items():
            if not has_ended:
                self._rank.driver.retract(point)
