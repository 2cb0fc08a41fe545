"""Data loaders and data sets."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from torch.utils.data import Dataset, RandomSampler, SubsetRandomSampler

from .._base.events import Chain, Event, Function
from .._rank import Rank
from .registry import Hook, wrapper_of

_LOADER = "torch.utils.data.dataloader:DataLoader"
_ITERATOR = "torch.utils.data.dataloader:_BaseDataLoaderIter"

NEXT_BATCH = Hook(f"{_ITERATOR}.__next__", "varying batches")
NEW_DATASET_CLASS = Hook("torch.utils.data:Dataset.__init_subclass__", "varying data sets")
NEW_TENSOR_DATASET = Hook("torch.utils.data:TensorDataset.__init__", "varying data sets")
NEW_LOADER = Hook(f"{_LOADER}.__init__", "varying data sets")
ITERATE = Hook(f"{_LOADER}.__iter__", "taking a snapshot before workers start")
MAKE_ITERATOR = Hook(f"{_LOADER}._get_iterator", "keeping loader workers in the simulation")
SET_ATTRIBUTE = Hook(f"{_LOADER}.__setattr__", "--short-epochs")
LENGTH = Hook(f"{_LOADER}.__len__", "--short-epochs")
NEW_ITERATOR = Hook(f"{_ITERATOR}.__init__", "following a loader's epochs")
RESET_ITERATOR = Hook(f"{_ITERATOR}._reset", "following a loader's epochs")
NEXT_INDICES = Hook(f"{_ITERATOR}._next_index", "following a loader's epochs")
ITERATOR_LENGTH = Hook(f"{_ITERATOR}.__len__", "--short-epochs")
RECEIVE_BATCH = Hook(
    "torch.utils.data.dataloader:_MultiProcessingDataLoaderIter._get_data",
    "snapshots of a loader with workers",
)
SHARE_BATCH = Hook(
    "torch.storage:TypedStorage._new_shared", "snapshots of a loader with workers", optional=True
)
FETCH_SAMPLES = Hook("torch.utils.data._utils.fetch:_MapDatasetFetcher.fetch", "--short-batches")
WORKER_LOOP = Hook("torch.utils.data._utils.worker:_worker_loop", "snapshots and shape-only tensors")

SHUFFLERS = (RandomSampler, SubsetRandomSampler)

Fetch = Callable[[], Any]


class CutShort(StopIteration):
    """hangfuzz has ended a stream which, for all that it knows, has no end."""


class Loaders:
    """What the rank's loaders are doing."""

    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self.passes = 0  # Over any loader.
        self.fetching: FrameType | None = None  # Set while a loader makes a batch.
        self.pass_began: Event[[Any]] = Event()  # With the iterator.
        self.batch = Chain(lambda iterator, fetch: fetch())  # Only while the rank may be varied.
        self.dataset_class_made: Event[[Any]] = Event()
        NEXT_BATCH.subscribe(self._next_batch)
        NEW_DATASET_CLASS.subscribe(self._new_dataset_class)

    def _new_dataset_class(self, proceed: Function, kind: Any, /, **options: Any) -> None:
        # Not `proceed`, since another base may come first.
        super(Dataset, kind).__init_subclass__(**options)  # type: ignore[misc]
        self.dataset_class_made.emit(kind)

    def _next_batch(self, proceed: Function, iterator: Any) -> Any:
        if not self._rank.may_vary:
            return proceed(iterator)
        if iterator._num_yielded == 0 or not hasattr(iterator, "_hangfuzz_began"):
            iterator._hangfuzz_began = True
            self.passes += 1
            self.pass_began.emit(iterator)
        outer, self.fetching = self.fetching, sys._getframe()
        try:
            return self.batch.call(iterator, lambda: proceed(iterator))
        finally:
            self.fetching = outer


def sampler_of(iterator: Any) -> object:
    return getattr(iterator._index_sampler, "sampler", None)


def wrap_dataset_method(kind: type, name: str, subscriber: Function) -> None:
    """For a class of the user's."""
    chain = Chain(getattr(kind, name))
    setattr(kind, name, wrapper_of(chain.call, chain))
    chain.subscribe(subscriber)
