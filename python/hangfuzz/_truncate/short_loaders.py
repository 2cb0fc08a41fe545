"""Puts --short-epochs on data loaders, and on generators that stand in for one."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler

from .._base.events import Function
from .._base.ownership import shown, users_frames
from .._hooks import loaders
from .._hooks.loaders import SHUFFLERS, Fetch, Loaders, sampler_of
from .._rank import Rank
from .._source.generators import Generators
from . import loop_bounds
from .epochs import Epochs
from .short_streams import ShortPass

_MAX_SKIPPED = 200_000  # Batches of indices. A sampler may claim a length that stands for "endless".

_real_length = DataLoader.__len__


@dataclass
class _Identity:
    """The same for the loaders that the ranks make alike."""

    epochs: Epochs
    name: str
    key: str
    limit: int | None = None  # The most batches that a library takes of a pass.
    passes: int = 0
    length: int | None = None
    keep: int = 0

    def measure(self, length: int) -> None:
        """For the pass that is next to begin."""
        self.length, self.keep = length, self.epochs.keep_of(length, f"{self.key} {self.passes}", self.name)
        if self.keep < length:
            self.epochs.note_shortened(self.name)

    def keep_within(self, bound: int) -> int:
        """In place of `keep`, for a loop that takes at most so many."""
        taken = min(self.length or 0, bound)
        if bound <= 2 * max(self.epochs.batches, 2):  # It may come from the shortened length.
            return taken
        return self.epochs.keep_of(taken, f"{self.key} {self.passes} bounded", self.name)


@dataclass
class _Skip:
    """A pass that drops the indices of its batches between the first few and the last."""

    name: str
    before: int
    count: int  # With none, it ends after the first few and one more.
    order: Iterator[int] | None  # Indices in place of the sampler's own.


def _common_order(iterator: Any) -> Iterator[int] | None:
    """Ranks that shuffle one set to evaluate it agree on the whole of it, so they must keep the same part."""
    sampler = sampler_of(iterator)
    if torch.is_grad_enabled() or not isinstance(sampler, SHUFFLERS):
        return None
    if isinstance(sampler, SubsetRandomSampler):
        return iter(sampler.indices)
    return None if sampler.replacement or len(sampler) != len(sampler.data_source) else itertools.count()


def _iterators_length(proceed: Function, iterator: Any) -> Any:
    return getattr(iterator, "_hangfuzz_length", None) or proceed(iterator)


class ShortLoaders:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._epochs, self._loaders = rank, rank.part(Epochs), rank.part(Loaders)
        self._loaders_made: Counter[str] = Counter()
        loaders.SET_ATTRIBUTE.subscribe(self._set_attribute)
        loaders.LENGTH.subscribe(self._length)
        loaders.NEW_ITERATOR.subscribe(self._make_iterator)
        loaders.RESET_ITERATOR.subscribe(self._reset)
        loaders.NEXT_INDICES.subscribe(self._next_index)
        loaders.ITERATOR_LENGTH.subscribe(_iterators_length)
        self._loaders.batch.subscribe(self._next_batch)
        rank.part(Generators).fetcher.subscribe(self._shorten_generator)

    def _identity(self, loader: Any) -> _Identity:
        if "_hangfuzz_identity" not in vars(loader):
            stack = [f"{shown(frame.f_code.co_filename)}:{frame.f_lineno}" for frame in users_frames()]
            key = " ".join(stack)
            self._loaders_made[key] += 1
            name = f"the loader made at {stack[0]}" if stack else "a loader"
            vars(loader)["_hangfuzz_identity"] = _Identity(
                self._epochs, name, f"{key} {self._loaders_made[key]}"
            )
        identity: _Identity = vars(loader)["_hangfuzz_identity"]
        return identity

    def limit(self, loader: Any, batches: int) -> None:
        self._identity(loader).limit = batches

    def _set_attribute(self, proceed: Function, loader: Any, name: str, value: Any) -> None:
        proceed(loader, name, value)
        if name == "dataset":  # Not every subclass calls the constructor.
            self._identity(loader)
            if self._rank.driver.is_active():
                self._epochs.note_reading()

    def _length(self, proceed: Function, loader: Any) -> int:
        length: int = proceed(loader)
        if not self._rank.driver.is_active():
            return length
        identity = self._identity(loader)
        taken = min(length, identity.limit or length)
        if taken != identity.length:
            identity.measure(taken)
        return identity.keep

    def _plan(self, iterator: Any, loader: Any) -> None:
        iterator._hangfuzz_plan = iterator._hangfuzz_length = None
        if not self._rank.driver.is_active():
            return
        identity = self._identity(loader)
        own_bound = None if identity.limit else loop_bounds.of_this_loop()
        bound = identity.limit or own_bound
        self._epochs.note_reading()
        try:
            length = _real_length(loader)
        except (TypeError, NotImplementedError):
            iterator._hangfuzz_plan = ShortPass(
                self._rank, identity.name, loader.dataset, self._epochs.batches, bound
            )
            return
        identity.measure(min(length, identity.limit or length))
        keep = iterator._hangfuzz_length = (
            identity.keep if own_bound is None else identity.keep_within(own_bound)
        )
        identity.passes += 1
        taken = min(length, bound or length)
        if keep == taken:
            return
        if isinstance(loader.dataset, IterableDataset):
            iterator._hangfuzz_plan = ShortPass(
                self._rank, identity.name, loader.dataset, keep, bound, claimed=taken
            )
        else:
            iterator._num_workers = min(iterator._num_workers, keep)  # The others would get no batch.
            reaches_last = taken == length and length - keep <= _MAX_SKIPPED
            skipped = length - keep if reaches_last else 0
            iterator._hangfuzz_plan = _Skip(identity.name, keep - 1, skipped, _common_order(iterator))

    def _make_iterator(self, proceed: Function, iterator: Any, loader: Any) -> None:
        proceed(iterator, loader)
        self._plan(iterator, loader)

    def _reset(self, proceed: Function, iterator: Any, loader: Any, first_iter: bool = False) -> None:
        proceed(iterator, loader, first_iter)
        if not first_iter:  # Persistent workers begin another pass.
            self._plan(iterator, loader)

    def _next_index(self, proceed: Function, iterator: Any) -> Any:
        skip = getattr(iterator, "_hangfuzz_plan", None)
        if not isinstance(skip, _Skip):
            return proceed(iterator)
        skip.before -= 1
        if skip.before == -1:
            self._epochs.note_shortened(skip.name)
            for _ in range(skip.count):
                proceed(iterator)
        elif skip.before < -1 and not skip.count:
            raise StopIteration
        indices = proceed(iterator)
        return indices if skip.order is None else list(itertools.islice(skip.order, len(indices)))

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        plan = getattr(iterator, "_hangfuzz_plan", None)
        return (
            plan.next(lambda: proceed(iterator, fetch))
            if isinstance(plan, ShortPass)
            else proceed(iterator, fetch)
        )

    def _shorten_generator(self, proceed: Function, fetch: Fetch, name: str) -> Fetch:
        """Its items are batches only if each is followed by a step, and no loader helps to make them."""
        fetch = proceed(fetch, name)
        short = ShortPass(self._rank, name, None, max(self._epochs.batches, 2), loop_bounds.of_this_loop())
        steps, passes = self._rank.steps.passes, self._loaders.passes
        gives_batches = self._rank.may_vary and self._loaders.fetching is None

        def next_item() -> Any:
            nonlocal steps, gives_batches
            if short.read == 1:
                gives_batches &= self._rank.steps.passes == steps + 1 and self._loaders.passes == passes
                if gives_batches:
                    self._epochs.note_reading()
            steps = self._rank.steps.passes
            return short.next(fetch) if gives_batches else fetch()

        return next_item
