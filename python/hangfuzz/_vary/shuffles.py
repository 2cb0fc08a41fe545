"""An evaluation in which every rank reads the same samples, each in an order of its own.

Its batches differ by rank, but what it adds up to does not. That shows only at the end of the pass.
"""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sized
from typing import Any

from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler, SubsetRandomSampler

from . import points, timing
from .contents import digests_of_samples
from .points import Point

SHUFFLERS = (RandomSampler, SubsetRandomSampler)

_current: Pass | None = None  # The pass that gave the last batch.
_passes_ended: Counter[str] = Counter()


@dataclasses.dataclass
class _Column:
    """The tensors at one place in the batches."""

    digests: list[int] = dataclasses.field(default_factory=list)
    shapes: set[tuple[int, ...]] = dataclasses.field(default_factory=set)


class Pass:
    """One pass of a loader that may shuffle."""

    def __init__(self, iterator: Any, sampler: Sized) -> None:
        self.name = f"{type(iterator._dataset).__name__}[{len(sampler)}]"
        self.points: set[Point] = set()
        self.is_evaluated = False
        self._is_replicated = False
        self._sampler = sampler
        self._steps = timing.steps
        self._batches_left = len(iterator)
        self._is_whole = self._batches_left == len(iterator._index_sampler)
        self._columns: dict[int, _Column] = defaultdict(_Column)

    def add(self, batch: object) -> None:
        if timing.steps != self._steps or not self._is_whole:  # It trains, or has been cut short.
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
        _passes_ended[samples] += 1
        order = str(hash(tuple(digest for column in columns for digest in column.digests)))
        return points.chooser.first(f"{samples} {_passes_ended[samples]}", order) != order

    def retract(self) -> None:
        while self._is_replicated and self.points:
            points.chooser.retract(self.points.pop())


def sampler_of(iterator: Any) -> object:
    return getattr(iterator._index_sampler, "sampler", None)


def pass_of(iterator: Any) -> Pass | None:
    sampler = sampler_of(iterator)
    if not isinstance(sampler, Sized) or isinstance(sampler, (SequentialSampler, DistributedSampler)):
        return None
    try:
        return Pass(iterator, sampler)
    except (TypeError, NotImplementedError):  # It has no length after all.
        return None


def note_batch(shuffled: Pass | None, batch: object) -> None:
    global _current
    _current = shuffled
    if shuffled is not None:
        shuffled.add(batch)


def note_fetch() -> None:
    """It may end the pass. One that is read ahead of the model still counts until it is evaluated."""
    global _current
    if _current is not None and _current.is_evaluated:
        _current = None


def apart(point: Point) -> Point:
    """In a shuffled pass, a point of that data set's own, which can be taken back alone."""
    if _current is None:
        return point
    own = dataclasses.replace(point, name=f"{point.name}:{_current.name}")
    _current.is_evaluated |= point.kind == "eval"
    _current.points.add(own)
    _current.retract()
    return own
