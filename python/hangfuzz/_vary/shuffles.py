"""An evaluation in which every rank reads the same samples, each in an order of its own.

Its batches differ by rank, but what it adds up to does not. That shows only at the end of the pass.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from torch.utils.data import RandomSampler

from . import points, timing
from .contents import digests_of_samples
from .points import Point

_rank = 0
_current: Pass | None = None  # The pass that gave the last batch.


class Pass:
    """One pass of a loader that shuffles a whole data set."""

    def __init__(self, iterator: Any) -> None:
        self.name = f"{type(iterator._dataset).__name__}[{len(iterator._dataset)}]"
        self.points: set[Point] = set()
        self.is_replicated = False
        self._steps = timing.steps
        self._batches_left = len(iterator)
        self._sums: dict[int, int] = {}  # By the tensor's place in a batch.
        self._shapes: dict[int, set[tuple[int, ...]]] = {}

    def add(self, batch: object) -> None:
        if timing.steps != self._steps:  # It trains, so the order counts.
            return
        for place, (shape, digest) in enumerate(digests_of_samples(batch)):
            self._sums[place] = self._sums.get(place, 0) + digest
            self._shapes.setdefault(place, set()).add(shape)
        self._batches_left -= 1
        if self._batches_left == 0:
            # A sample that is padded to its batch's length looks different in another order.
            sums = [total for place, total in self._sums.items() if len(self._shapes[place]) == 1]
            self.is_replicated = points.chooser.first(f"samples {self.name} {sums}", str(_rank)) != str(_rank)
            self.retract()

    def retract(self) -> None:
        while self.is_replicated and self.points:
            points.chooser.retract(self.points.pop())


def start(rank: int) -> None:
    global _rank
    _rank = rank


def pass_of(iterator: Any) -> Pass | None:
    sampler = getattr(iterator._index_sampler, "sampler", None)
    return Pass(iterator) if isinstance(sampler, RandomSampler) else None


def note_batch(shuffled: Pass | None, batch: object) -> None:
    global _current
    _current = shuffled
    if shuffled is not None:
        shuffled.add(batch)


def apart(point: Point) -> Point:
    """In a shuffled pass, a point of that data set's own, which can be taken back alone."""
    if _current is None:
        return point
    own = dataclasses.replace(point, name=f"{point.name}:{_current.name}")
    _current.points.add(own)
    _current.retract()
    return own
