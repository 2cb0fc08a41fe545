"""A batch in which every sample is as short as its shortest one.

The job's own collate function makes it, so a batch that is padded to a fixed length keeps its shape.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from torch.utils.data import default_collate

from .._base.events import Function
from .._hooks.loaders import Fetch, Loaders
from .._rank import Point, Rank
from .shuffles import Shuffles

ALL_SHORT = Point(
    "batch.all_short",
    "batch",
    "all samples of rank {rank}'s batch {occurrence} are as short as its shortest",
    "that many short samples can come together",
)


def _length_of(sample: Any) -> int:
    if isinstance(sample, Mapping):
        return sum(map(_length_of, sample.values()))
    if isinstance(sample, (list, tuple)):
        is_flat = isinstance(sample, list) and sample and isinstance(sample[0], (int, float))
        return len(sample) if is_flat else sum(map(_length_of, sample))
    if isinstance(sample, (str, bytes)):
        return len(sample)
    shape = getattr(sample, "shape", None)
    return sum(shape) if isinstance(shape, tuple) else 0


class _Collation:
    """Stands in for a collate function during one fetch, to see the samples."""

    def __init__(self, collate: Function) -> None:
        self.collate = collate
        self.lengths: list[int] = []
        self.shortest: object = None

    def __call__(self, samples: Any) -> Any:
        if type(samples) is list and samples:
            self.lengths = [_length_of(sample) for sample in samples]
            # A collate function may take fields out of its samples.
            self.shortest = _copy(samples[self.lengths.index(min(self.lengths))])
        return self.collate(samples)


def _copy(sample: object) -> object:
    return copy.copy(sample) if isinstance(sample, (dict, list)) else sample


class ShortSamples:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._shuffles = rank, rank.part(Shuffles)
        rank.part(Loaders).batch.subscribe(self._next_batch)

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        fetcher: Any = getattr(iterator, "_dataset_fetcher", None)  # With workers, the samples are elsewhere.
        if fetcher is None or not fetcher.auto_collation or fetcher.collate_fn is default_collate:
            return proceed(iterator, fetch)
        fetcher.collate_fn = seen = _Collation(fetcher.collate_fn)
        try:
            batch = proceed(iterator, fetch)
        finally:
            fetcher.collate_fn = seen.collate
        if 0 < min(seen.lengths, default=0) < max(seen.lengths):  # An empty one stands for none.
            if self._rank.happens(self._shuffles.apart(ALL_SHORT), lambda: str(hash(tuple(seen.lengths)))):
                return seen.collate([_copy(seen.shortest) for _ in seen.lengths])
        return batch
