"""A batch in which every sample is as short as its shortest one.

The job's own collate function makes it, so a batch that is padded to a fixed length keeps its shape.
"""

from __future__ import annotations

import copy
import functools
import sys
from collections import UserDict
from typing import Any

from torch import Tensor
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
    """It runs none of the job's code, which may load what it is asked for."""
    if isinstance(sample, (dict, UserDict)):
        return sum(map(_length_of, dict.values(sample if isinstance(sample, dict) else sample.data)))
    if type(sample) in (list, tuple):
        is_flat = type(sample) is list and sample and isinstance(sample[0], (int, float))
        return len(sample) if is_flat else sum(map(_length_of, sample))
    if isinstance(sample, (str, bytes)):
        return len(sample)
    if isinstance(sample, Tensor):
        return sample.numel()
    return sample.size if type(sample) is getattr(sys.modules.get("numpy"), "ndarray", None) else 0


class ShortSamples:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._shuffles = rank, rank.part(Shuffles)
        rank.part(Loaders).batch.subscribe(self._next_batch)

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        fetcher: Any = getattr(iterator, "_dataset_fetcher", None)  # With workers, the samples are elsewhere.
        if fetcher is None or not fetcher.auto_collation or fetcher.collate_fn is default_collate:
            return proceed(iterator, fetch)
        collate = fetcher.collate_fn
        fetcher.collate_fn = functools.partial(self._collate, collate, iterator)
        try:
            return proceed(iterator, fetch)
        finally:
            fetcher.collate_fn = collate

    def _collate(self, collate: Function, iterator: Any, samples: Any) -> Any:
        lengths = [_length_of(sample) for sample in samples] if type(samples) is list else []
        if 0 < min(lengths, default=0) < max(lengths):  # An empty sample stands for none.
            if self._rank.happens(self._shuffles.apart(ALL_SHORT, iterator), lambda: str(hash((*lengths,)))):
                # Copies, since a collate function may take fields out of its samples.
                samples = [copy.deepcopy(samples[lengths.index(min(lengths))]) for _ in samples]
        return collate(samples)
