"""A data set's size, which changes for all ranks at once and may then not divide evenly."""

from __future__ import annotations

import functools
import numbers
from typing import Any

import torch
from torch.utils.data import (
    ConcatDataset,
    Dataset,
    DistributedSampler,
    IterableDataset,
    Sampler,
    Subset,
    TensorDataset,
)

from .._base.batches import is_plain
from .._base.events import Function
from .._base.ownership import is_jobs
from .._hooks.loaders import NEW_LOADER, NEW_TENSOR_DATASET, Loaders, wrap_dataset_method
from .._rank import Point, Rank

_MAX_POINTS = 8  # A replay buffer has a new size at each step.
_SMALLEST = 4
_DROPPED = (
    "a run with one more sample in a data set was dropped: the script looked up something that hangfuzz may "
    "have had no way to lengthen"
)


@functools.lru_cache(maxsize=256)
def _point(name: str, real: int) -> Point:
    story = f"the {name} has {{value}} samples instead of {{real}}"
    return Point(f"data.size:{name}[{real}]", "data", story, f"the {name} can have another size", shared=True)


def _without_extra(index: Any, real: int) -> Any:
    """An extra sample repeats the first. `index` may be a batch's list."""
    if isinstance(index, list):
        return [_without_extra(each, real) for each in index]
    is_number = isinstance(index, numbers.Integral) or (isinstance(index, torch.Tensor) and index.dim() == 0)
    return 0 if is_number and index == real else index


class _RepeatsFirst(list[Any]):
    """A data set's own list, which the script may index by `range(len(dataset))`."""

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(_without_extra(index, len(self)))

    def __reduce__(self) -> tuple[Any, ...]:  # A checkpoint must not name this class.
        return list, (list(self),)


def _lengthen_lists(fields: dict[Any, Any], real: int) -> None:
    for name, value in fields.items():
        if type(value) is list and len(value) == real:
            fields[name] = _RepeatsFirst(value)


class DatasetSizes:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._sizes: dict[Point, int] = {}
        self._real_lengths: dict[object, Function] = {}  # By the `__len__` that varies each.
        self._any_longer = False
        NEW_LOADER.subscribe(self._make_loader)
        NEW_TENSOR_DATASET.subscribe(self._make_tensor_dataset)
        rank.part(Loaders).dataset_class_made.subscribe(self._watch)

    def _size(self, dataset: object, real: int) -> int:
        """Ranks that make the same data set come to the same point, whatever else each has made."""
        name = type(dataset).__name__
        point = _point(name, real)
        if (
            point not in self._sizes
            and real >= _SMALLEST
            and len(self._sizes) < _MAX_POINTS
            and self._rank.may_vary
        ):
            # One more than a power of two leaves a remainder of one for most batch sizes and rank counts.
            self._sizes[point] = self._rank.choose(
                point, real, (1 << ((real - 2).bit_length() - 1)) + 1, real + 1
            )
            self._any_longer |= self._sizes[point] > real
        return self._sizes.get(point, real)

    def _make_tensor_dataset(self, proceed: Function, dataset: Any, *tensors: torch.Tensor) -> None:
        proceed(dataset, *tensors)
        if tensors and all(isinstance(tensor, torch.Tensor) and is_plain(tensor) for tensor in tensors):
            real = len(tensors[0])
            if (size := self._size(dataset, real)) != real:
                dataset.tensors = tuple(torch.cat([tensor, tensor[:1]])[:size] for tensor in tensors)

    def _make_loader(self, proceed: Function, loader: Any, dataset: Any, *args: Any, **options: Any) -> None:
        """Gives it another copy of a list, or of a table of `datasets`, if its sampler can follow."""
        sampler = options.get("sampler")
        is_table = type(dataset).__module__.startswith("datasets.") and hasattr(dataset, "select")
        can_follow = sampler is None or (type(sampler) is DistributedSampler and sampler.dataset is dataset)
        if (
            (type(dataset) is list or is_table)
            and can_follow
            and len(args) < 3
            and not options.get("batch_sampler")
        ):
            real = len(dataset)
            if (size := self._size(dataset, real)) != real:
                kept = [*range(real), 0][:size]
                dataset = dataset.select(kept) if is_table else [dataset[index] for index in kept]
                if sampler is not None:
                    settings = (
                        sampler.num_replicas,
                        sampler.rank,
                        sampler.shuffle,
                        sampler.seed,
                        sampler.drop_last,
                    )
                    DistributedSampler.__init__(sampler, dataset, *settings)
        proceed(loader, dataset, *args, **options)

    def _vary_length(self, kind: Any, length: Function) -> None:
        def is_view(dataset: object) -> bool:  # Its size follows from another's, which is varied.
            return any(isinstance(part, (Dataset, Sampler)) for part in vars(dataset).values())

        def varied_length(proceed: Function, dataset: Any) -> int:
            real: int = proceed(dataset)
            if type(dataset).__len__ is not kind.__len__ or is_view(dataset):
                return real
            size = self._size(dataset, real)
            if size > real:
                _lengthen_lists(vars(dataset), real)
            return size

        wrap_dataset_method(kind, "__len__", varied_length)
        self._real_lengths[kind.__len__] = length

    def _item(self, proceed: Function, dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
        length = self._real_lengths.get(type(dataset).__len__)
        if self._any_longer and args and length is not None and (real := length(dataset)) < len(dataset):
            args = _without_extra(args[0], real), *args[1:]
        return proceed(dataset, *args, **kwargs)

    def _watch(self, kind: Any) -> None:
        """Gives one of the job's data set classes the varied size, which its subclasses inherit."""
        if issubclass(kind, (IterableDataset, TensorDataset, Subset, ConcatDataset)):
            return
        length = vars(kind).get("__len__")
        source = getattr(length, "__code__", None)
        if source is not None and is_jobs(source.co_filename) and "__getitem__" in vars(kind):
            self._vary_length(kind, kind.__len__)
        if getattr(kind, "__len__", None) in self._real_lengths:
            for name in (name for name in ("__getitem__", "__getitems__") if getattr(kind, name, None)):
                wrap_dataset_method(kind, name, self._item)

    def drop_run_if_to_blame(self, error: BaseException) -> None:
        """The script may keep something else for each sample, which hangfuzz could not lengthen."""
        if self._any_longer and isinstance(error, LookupError):
            self._rank.driver.note(_DROPPED)
            self._rank.driver.cut("")
