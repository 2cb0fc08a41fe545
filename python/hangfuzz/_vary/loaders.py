"""What a data loader can deliver: less, an error, or a batch of samples that are all alike."""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .. import _gpu
from .._script.built_ins import replace_built_in
from .._script.patching import Function, wrap
from . import handlers, points, shuffles, streams
from .contents import fingerprint, has_samples, leaves_of, map_tensors
from .points import Point

UNREADABLE = Point("sample.unreadable", "sample", "rank {rank} cannot read its data at attempt {occurrence}")
UNIFORM = Point(
    "batch.uniform",
    "routing",
    "all samples of rank {rank}'s batch {occurrence} are alike, so they take the same branch",
    "a batch can hold samples of one kind only",
)
# The point's values. Between these two, all samples are the highest one.
_LOWEST_SAMPLE, _ONE_TOKEN = 1, 3

passes = 0  # Over any loader.
# Gives the next batch of a loader's iterator, which the fetch reads, or ends its pass sooner.
shorten_pass: Callable[[Any, streams.Fetch], Any] = lambda iterator, fetch: fetch()  # noqa: E731


def _extreme_sample(batch: object, highest: bool) -> int:
    """The sample with the fewest or most flags set, or else the lowest or highest label."""
    with _gpu.suspended():
        known = [leaf for leaf in leaves_of(batch) if has_samples(leaf) and not _gpu.is_pending(leaf)]
        flags = [tensor for tensor in known if tensor.dtype == torch.bool]
        labels = [tensor for tensor in known if tensor.dim() == 1 and not tensor.is_floating_point()]
        if not flags + labels:
            return -1 if highest else 0
        telling = min(flags + labels, key=lambda tensor: (tensor.dim(), tensor.dtype != torch.bool))
        scores = telling.reshape(len(telling), -1).sum(1)
        return int(scores.argmax() if highest else scores.argmin())


def maybe_uniform(batch: Any, contents: Callable[[], str]) -> Any:
    how = points.choose(shuffles.apart(UNIFORM), 0, 0, _ONE_TOKEN, contents)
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


def _next_batch(original: Function, iterator: Any) -> Any:
    global passes
    if not points.is_active():
        return original(iterator)
    if iterator._num_yielded == 0 or not hasattr(iterator, "_hangfuzz_pass"):
        passes += 1
        iterator._hangfuzz_pass = streams.pass_over(iterator._dataset)
        iterator._hangfuzz_shuffled = shuffles.pass_of(iterator)
    fetch = functools.partial(shorten_pass, iterator, functools.partial(original, iterator))
    stream = iterator._hangfuzz_pass
    shuffles.note_fetch()
    outer, streams.fetching = streams.fetching, sys._getframe()
    try:
        batch = fetch() if stream is None else stream.next(fetch)
    finally:
        streams.fetching = outer
    shuffles.note_batch(iterator._hangfuzz_shuffled, batch)
    if handlers.would_survive(OSError) and points.happens(UNREADABLE):
        raise _read_error()
    return maybe_uniform(batch, fingerprint(batch))


def _read_error() -> OSError:
    return OSError(5, "Input/output error (injected by hangfuzz)")


def _open(original: Function, *args: Any, **kwargs: Any) -> Any:
    loader = streams.fetching
    if loader is not None and handlers.would_survive(OSError, loader) and points.happens(UNREADABLE):
        raise _read_error()
    return original(*args, **kwargs)


def install() -> None:
    wrap(_BaseDataLoaderIter, "__next__", _next_batch)
    wrap(builtins, "open", _open)
    replace_built_in(builtins, "open", builtins.open)
