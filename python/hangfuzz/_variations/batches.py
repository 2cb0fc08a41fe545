"""A data loader delivers a batch of samples that are all alike."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import _cuda
from .._base.batches import has_samples, leaves_of, map_tensors
from .._base.events import Function
from .._hooks.loaders import Fetch, Loaders
from .._rank import Contents, Point, Rank
from .._shrink.digests import fingerprint
from .shuffles import Shuffles

UNIFORM = Point(
    "batch.uniform",
    "routing",
    "all samples of rank {rank}'s batch {occurrence} are alike, so they take the same branch",
    "a batch can hold samples of one kind only",
)
# The point's values. Between these two, all samples are the highest one.
_LOWEST_SAMPLE, _ONE_TOKEN = 1, 3


def _extreme_sample(batch: object, highest: bool) -> int:
    """The sample with the fewest or most flags set, or else the lowest or highest label."""
    with _cuda.suspended():
        known = [leaf for leaf in leaves_of(batch) if has_samples(leaf) and not _cuda.is_pending(leaf)]
        flags = [tensor for tensor in known if tensor.dtype == torch.bool]
        labels = [tensor for tensor in known if tensor.dim() == 1 and not tensor.is_floating_point()]
        if not flags + labels:
            return -1 if highest else 0
        telling = min(flags + labels, key=lambda tensor: (tensor.dim(), tensor.dtype != torch.bool))
        scores = telling.reshape(len(telling), -1).sum(1)
        return int(scores.argmax() if highest else scores.argmin())


class Batches:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._shuffles = rank, rank.part(Shuffles)
        rank.part(Loaders).batch.subscribe(self._next_batch)

    def maybe_uniform(self, batch: Any, contents: Contents) -> Any:
        how = self._rank.choose(self._shuffles.apart(UNIFORM), 0, 0, _ONE_TOKEN, contents)
        if not how:
            return batch
        index = _extreme_sample(batch, highest=how != _LOWEST_SAMPLE)

        def repeat(tensor: Tensor) -> Tensor:
            if not has_samples(tensor):
                return tensor
            sample = tensor[index % len(tensor)]
            if how == _ONE_TOKEN and sample.dim() >= (2 if tensor.is_floating_point() else 1):
                sample = sample[:1]
            return sample.expand(tensor.shape).contiguous()

        return map_tensors(repeat, batch)

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        batch = proceed(iterator, fetch)
        return self.maybe_uniform(batch, fingerprint(batch))
