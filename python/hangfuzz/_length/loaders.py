"""Puts --short-epochs on data loaders, and on generators that stand in for one."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .._script.ownership import shown, users_frames
from .._script.patching import Function, wrap
from .._vary import loaders, points, shuffles, streams, timing
from . import bounds, epochs
from .streams import ShortPass

_MOST_SKIPPED = 200_000  # Batches of indices. A sampler may claim a length that stands for "endless".

_loaders_made: Counter[str] = Counter()
_real_length = DataLoader.__len__


@dataclass
class _Identity:
    """The same for the loaders that the ranks make alike."""

    name: str
    key: str
    limit: int | None = None  # The most batches that a library takes of a pass.
    passes: int = 0
    length: int | None = None
    keep: int = 0

    def measure(self, length: int) -> None:
        """For the pass that is next to begin."""
        self.length, self.keep = length, epochs.keep_of(length, f"{self.key} {self.passes}", self.name)
        if self.keep < length:
            epochs.note_shortened(self.name)

    def keep_within(self, bound: int) -> int:
        """In place of `keep`, for a loop that takes at most so many."""
        taken = min(self.length or 0, bound)
        if bound <= 2 * max(epochs.batches, 2):  # It may come from the shortened length.
            return taken
        return epochs.keep_of(taken, f"{self.key} {self.passes} bounded", self.name)


@dataclass
class _Skip:
    """A pass that drops the indices of its batches between the first few and the last."""

    name: str
    before: int
    count: int  # With none, it ends after the first few and one more.
    order: Iterator[int] | None  # Indices in place of the sampler's own.


def _identity(loader: Any) -> _Identity:
    if "_hangfuzz_identity" not in vars(loader):
        stack = [f"{shown(frame.f_code.co_filename)}:{frame.f_lineno}" for frame in users_frames()]
        key = " ".join(stack)
        _loaders_made[key] += 1
        name = f"the loader made at {stack[0]}" if stack else "a loader"
        vars(loader)["_hangfuzz_identity"] = _Identity(name, f"{key} {_loaders_made[key]}")
    identity: _Identity = vars(loader)["_hangfuzz_identity"]
    return identity


def limit(loader: Any, most: int) -> None:
    _identity(loader).limit = most


def _set_attribute(original: Function, loader: Any, name: str, value: Any) -> None:
    original(loader, name, value)
    if name == "dataset":  # Not every subclass calls the constructor.
        _identity(loader)
        if points.chooser.is_active():
            epochs.note_reading()


def _length(original: Function, loader: Any) -> int:
    length: int = original(loader)
    if not points.chooser.is_active():
        return length
    identity = _identity(loader)
    taken = min(length, identity.limit or length)
    if taken != identity.length:
        identity.measure(taken)
    return identity.keep


def _plan(iterator: Any, loader: Any) -> None:
    iterator._hangfuzz_plan = iterator._hangfuzz_length = None
    if not points.chooser.is_active():
        return
    identity = _identity(loader)
    own_bound = None if identity.limit else bounds.of_this_loop()
    bound = identity.limit or own_bound
    epochs.note_reading()
    try:
        length = _real_length(loader)
    except (TypeError, NotImplementedError):
        iterator._hangfuzz_plan = ShortPass(identity.name, loader.dataset, epochs.batches, bound)
        return
    identity.measure(min(length, identity.limit or length))
    keep = iterator._hangfuzz_length = identity.keep if own_bound is None else identity.keep_within(own_bound)
    identity.passes += 1
    taken = min(length, bound or length)
    if keep == taken:
        return
    if isinstance(loader.dataset, IterableDataset):
        iterator._hangfuzz_plan = ShortPass(identity.name, loader.dataset, keep, bound, claimed=taken)
    else:
        reaches_last = taken == length and length - keep <= _MOST_SKIPPED
        skipped = length - keep if reaches_last else 0
        iterator._hangfuzz_plan = _Skip(identity.name, keep - 1, skipped, _common_order(iterator))


def _common_order(iterator: Any) -> Iterator[int] | None:
    """Ranks that shuffle one set to evaluate it agree on the whole of it, so they must keep the same part."""
    sampler = shuffles.sampler_of(iterator)
    if torch.is_grad_enabled() or not isinstance(sampler, shuffles.SHUFFLERS):
        return None
    if isinstance(sampler, SubsetRandomSampler):
        return iter(sampler.indices)
    return None if sampler.replacement or len(sampler) != len(sampler.data_source) else itertools.count()


def _make_iterator(original: Function, iterator: Any, loader: Any) -> None:
    original(iterator, loader)
    _plan(iterator, loader)


def _reset(original: Function, iterator: Any, loader: Any, first_iter: bool = False) -> None:
    original(iterator, loader, first_iter)
    if not first_iter:  # Persistent workers begin another pass.
        _plan(iterator, loader)


def _next_index(original: Function, iterator: Any) -> Any:
    skip = getattr(iterator, "_hangfuzz_plan", None)
    if not isinstance(skip, _Skip):
        return original(iterator)
    skip.before -= 1
    if skip.before == -1:
        epochs.note_shortened(skip.name)
        for _ in range(skip.count):
            original(iterator)
    elif skip.before < -1 and not skip.count:
        raise StopIteration
    indices = original(iterator)
    return indices if skip.order is None else list(itertools.islice(skip.order, len(indices)))


def _iterators_length(original: Function, iterator: Any) -> Any:
    return getattr(iterator, "_hangfuzz_length", None) or original(iterator)


def _next_batch(iterator: Any, fetch: streams.Fetch) -> Any:
    plan = getattr(iterator, "_hangfuzz_plan", None)
    return plan.next(fetch) if isinstance(plan, ShortPass) else fetch()


def _shorten_generator(fetch: streams.Fetch, name: str) -> streams.Fetch:
    """Its items are batches only if each is followed by a step, and no loader has a part in making them."""
    short = ShortPass(name, None, max(epochs.batches, 2), bounds.of_this_loop())
    steps, passes = timing.steps, loaders.passes
    gives_batches = points.is_active() and streams.fetching is None

    def next_item() -> Any:
        nonlocal steps, gives_batches
        if short.read == 1:
            gives_batches &= timing.steps == steps + 1 and loaders.passes == passes
            if gives_batches:
                epochs.note_reading()
        steps = timing.steps
        return short.next(fetch) if gives_batches else fetch()

    return next_item


def install() -> None:
    wrap(DataLoader, "__setattr__", _set_attribute)
    wrap(DataLoader, "__len__", _length)
    wrap(_BaseDataLoaderIter, "__init__", _make_iterator)
    wrap(_BaseDataLoaderIter, "_reset", _reset)
    wrap(_BaseDataLoaderIter, "_next_index", _next_index)
    wrap(_BaseDataLoaderIter, "__len__", _iterators_length)
    loaders.shorten_pass = _next_batch
    streams.shorten_generator = _shorten_generator
