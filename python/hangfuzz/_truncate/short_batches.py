"""--short-batches: of a batch of large samples, such as images, only the first few are loaded.

They are repeated to fill it, so it keeps its size.
"""

from __future__ import annotations

import copy
import itertools
from typing import Any

from .._base.batches import bytes_in
from .._base.events import Function
from .._hooks.loaders import FETCH_SAMPLES, Fetch, Loaders
from .._rank import Rank
from .epochs import Epochs

_LARGE_SAMPLE = 1 << 16  # Bytes.


def _samples(dataset: Any, indices: list[Any]) -> Any:
    together = getattr(dataset, "__getitems__", None)
    return together(indices) if together else [dataset[index] for index in indices]


class ShortBatches:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._loaded = rank, rank.job.short_batches or 0
        FETCH_SAMPLES.subscribe(self._fetch)
        rank.part(Loaders).batch.subscribe(self._note_batch)

    def _fetch(self, proceed: Function, fetcher: Any, indices: Any) -> Any:
        if not fetcher.auto_collation or type(indices) is not list or len(indices) <= self._loaded:
            return proceed(fetcher, indices)
        first = _samples(fetcher.dataset, indices[: self._loaded])
        if type(first) is not list:
            return proceed(fetcher, indices)
        if min(map(bytes_in, first), default=0) < _LARGE_SAMPLE:
            return fetcher.collate_fn(first + _samples(fetcher.dataset, indices[self._loaded :]))
        return fetcher.collate_fn([*map(copy.copy, itertools.islice(itertools.cycle(first), len(indices)))])

    def _note_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        """A loader's worker cannot tell the run what it has done."""
        batch = proceed(iterator, fetch)
        size = getattr(iterator._index_sampler, "batch_size", None) or self._loaded + 1
        if size > self._loaded and bytes_in(batch) >= size * _LARGE_SAMPLE:
            self._rank.part(Epochs).note_other_cut()
            self._rank.driver.note(
                f"--short-batches loaded {self._loaded} of each batch's large samples, and repeated them"
            )
        return batch
