"""An evaluation in which every rank reads the same samples, each in an order of its own.

Its batches differ by rank, but what it adds up to does not. That shows only at the end of the pass.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sized
from typing import Any

from torch.utils.data import DistributedSampler, SequentialSampler

from .._base.events import Function
from .._hooks.loaders import SHUFFLERS, Fetch, Loaders, sampler_of
from .._rank import Point, Rank
from .._shrink.digests import digests_of_samples


@dataclasses.dataclass
class _Column:
    """The tensors at one place in the batches."""

    digests: list[int] = dataclasses.field(default_factory=list)
    shapes: set[tuple[int, ...]] = dataclasses.field(default_factory=set)


class _Pass:
    """One pass of a loader that may shuffle."""

    def __init__(self, rank: Rank, ended: Counter[str], iterator: Any, sampler: Sized) -> None:
        self.name = f"{type(iterator._dataset).__name__}[{len(sampler)}]"
        self.points: set[Point] = set()
        self.is_evaluated = self._is_replicated = False
        self._rank, self._ended, self._sampler = rank, ended, sampler
        self._passes = rank.steps.passes
        self._batches_left = len(iterator)
        self._is_whole = self._batches_left == len(iterator._index_sampler)
        self._columns: dict[int, _Column] = defaultdict(_Column)

    def add(self, batch: object) -> None:
        if self._rank.steps.passes != self._passes or not self._is_whole:  # It trains, or was cut short.
            return
        for place, (shape, digests) in enumerate(digests_of_samples(batch)):
            self._columns[place].digests += digests
            self._columns[place].shapes.add(shape)
        self._batches_left -= 1
        if self._batches_left == 0:
            self._is_replicated = self._another_rank_has_these_in_another_order()
            self.retract()

    def _another_rank_has_these_in_another_order(self) -> bool:
        columns = self._columns.values()
        # What is padded to its batch's length, or has time first, looks different in another order.
        sums = [
            sum(c.digests) for c in columns if len(c.shapes) == 1 and len(c.digests) == len(self._sampler)
        ]
        if not sums and not isinstance(self._sampler, SHUFFLERS):
            return False
        samples = f"samples {self.name} {sums}"
        self._ended[samples] += 1
        order = str(hash(tuple(digest for column in columns for digest in column.digests)))
        return self._rank.driver.first(f"{samples} {self._ended[samples]}", order) != order

    def retract(self) -> None:
        while self._is_replicated and self.points:
            self._rank.driver.retract(self.points.pop())


class Shuffles:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._current: _Pass | None = None  # The pass that gave the last batch.
        self._ended: Counter[str] = Counter()
        rank.part(Loaders).pass_began.subscribe(self._begin)
        rank.part(Loaders).batch.subscribe(self._next_batch)

    def _begin(self, iterator: Any) -> None:
        sampler, iterator._hangfuzz_shuffled = sampler_of(iterator), None
        if isinstance(sampler, Sized) and not isinstance(sampler, (SequentialSampler, DistributedSampler)):
            with contextlib.suppress(TypeError, NotImplementedError):  # It has no length after all.
                iterator._hangfuzz_shuffled = _Pass(self._rank, self._ended, iterator, sampler)

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        # The fetch may end the pass. One that is read ahead of the model still counts until it is evaluated.
        if self._current is not None and self._current.is_evaluated:
            self._current = None
        batch = proceed(iterator, fetch)
        self._current = iterator._hangfuzz_shuffled
        if self._current is not None:
            self._current.add(batch)
        return batch

    def apart(self, point: Point, fetching: Any = None) -> Point:
        """In a shuffled pass, a point of that data set's own, which can be taken back alone.

        `fetching` is the loader's iterator, for a point that comes before its batch is made.
        """
        current = self._current if fetching is None else fetching._hangfuzz_shuffled
        if current is None:
            return point
        own = dataclasses.replace(point, name=f"{point.name}:{current.name}")
        current.is_evaluated |= point.kind == "eval"
        current.points.add(own)
        current.retract()
        return own
