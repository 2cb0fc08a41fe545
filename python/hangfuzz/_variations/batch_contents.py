"""What one rank's batch can hold. Each is offered only where the loader's own batches show that it can."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .. import _cuda
from .._base.batches import has_samples, leaves_of, map_tensors
from .._base.events import Function
from .._hooks.loaders import Fetch, Loaders
from .._rank import Point, Rank
from .._shrink.digests import fingerprint
from .._shrink.storages import is_shape_only
from .shuffles import Shuffles

SHORTER = Point(
    "batch.shorter",
    "batch",
    "the sequences of rank {rank}'s batch {occurrence} are half as long",
    "they can be that short",
)
NO_LABELS = Point(
    "batch.no_labels",
    "batch",
    "all labels of rank {rank}'s batch {occurrence} are masked",
    "a batch can have no label, as when prompts fill its whole length",
)
FILTERED = Point(
    "batch.filtered",
    "batch",
    "a filter leaves {value} samples of rank {rank}'s batch {occurrence}",
    "the filter that has shortened other batches can drop that many",
)
_MASKED = -100  # The label that torch's losses ignore.


@dataclass
class _Seen:
    """In the batches of one data set."""

    dataset: object  # Kept, so that no other gets its address.
    lengths: set[int] = field(default_factory=set)
    is_filtered: bool = False


class BatchContents:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._shuffles = rank, rank.part(Shuffles)
        self._seen: dict[int, _Seen] = {}
        rank.part(Loaders).batch.subscribe(self._next_batch)

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        batch = proceed(iterator, fetch)
        leaves = list(leaves_of(batch))
        with _cuda.suspended():
            tensors = [leaf for leaf in leaves if has_samples(leaf)]
            rows = len(tensors[0]) if tensors else 0
            # Only tensors that all go by sample, or by position, can be cut alike.
            is_regular = len(tensors) == len(leaves) and all(len(tensor) == rows for tensor in tensors)
            lengths = {tensor.shape[1] for tensor in tensors if tensor.dim() > 1}
            labels = [id(tensor) for tensor in tensors if _has_masked_labels(tensor)]
        if not tensors:
            return batch
        seen = self._note(iterator, rows, lengths if is_regular else set())
        contents, apart = fingerprint(batch), self._shuffles.apart
        if labels and self._rank.happens(apart(NO_LABELS), contents):
            return map_tensors(lambda t: torch.full_like(t, _MASKED) if id(t) in labels else t, batch)
        if is_regular and len(lengths) == 1 and len(seen.lengths) > 1 and (length := min(lengths)) > 3:
            if self._rank.happens(apart(SHORTER), contents):
                return map_tensors(lambda t: t[:, : length // 2].contiguous() if t.dim() > 1 else t, batch)
        if is_regular and seen.is_filtered:
            if (kept := self._rank.choose(apart(FILTERED), rows, 0, rows, contents)) != rows:
                return map_tensors(lambda tensor: tensor[:kept], batch)
        return batch

    def _note(self, iterator: Any, rows: int, lengths: set[int]) -> _Seen:
        seen = self._seen.setdefault(id(iterator._dataset), _Seen(iterator._dataset))
        seen.lengths |= lengths if len(lengths) == 1 else set()
        # The last batch of a pass is short by itself, so a short one counts once another has followed it.
        seen.is_filtered |= getattr(iterator, "_hangfuzz_was_short", False) and iterator._num_yielded > 1
        is_by_sample = len(seen.lengths) < 2 or rows > 1
        size = getattr(iterator._index_sampler, "batch_size", None) if iterator._dataset_kind == 0 else None
        may_be_time_first = lengths == {size}
        iterator._hangfuzz_was_short = is_by_sample and not may_be_time_first and rows < (size or 0)
        return seen


def _has_masked_labels(tensor: Tensor) -> bool:
    is_known = tensor.dtype == torch.int64 and not _cuda.is_pending(tensor) and not is_shape_only(tensor)
    return is_known and int(tensor.min()) == _MASKED
