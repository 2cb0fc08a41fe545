"""A data set's size, which changes for all ranks at once and may then not divide evenly."""

from __future__ import annotations

import functools
import numbers
from typing import Any

import torch
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset

from .._script.ownership import is_users
from .._script.patching import Function, wrap
from .._size.storages import is_plain
from . import points, streams
from .points import Point

_MOST_POINTS = 8  # A replay buffer has a new size at each step.
_SMALLEST = 4

_sizes: dict[Point, int] = {}
_any_varied = False


def _size(dataset: object, real: int) -> int:
    """Ranks that make the same data set come to the same point, whatever else each has made."""
    global _any_varied
    name = type(dataset).__name__
    point = _point(name, real)
    if point not in _sizes and real >= _SMALLEST and len(_sizes) < _MOST_POINTS and points.is_active():
        # One more than a power of two leaves a remainder of one for the usual batch sizes and rank counts.
        _sizes[point] = points.choose(point, real, (1 << ((real - 2).bit_length() - 1)) + 1, real + 1)
        _any_varied |= _sizes[point] != real
    return _sizes.get(point, real)


@functools.lru_cache(maxsize=256)
def _point(name: str, real: int) -> Point:
    story = f"the {name} has {{value}} samples instead of {{real}}"
    return Point(f"data.size:{name}[{real}]", "data", story, f"the {name} can have another size", shared=True)


def _make_tensor_dataset(original: Function, dataset: Any, *tensors: torch.Tensor) -> None:
    original(dataset, *tensors)
    if tensors and all(isinstance(tensor, torch.Tensor) and is_plain(tensor) for tensor in tensors):
        real = len(tensors[0])
        if (size := _size(dataset, real)) != real:
            dataset.tensors = tuple(torch.cat([tensor, tensor[:1]])[:size] for tensor in tensors)


def _watch(kind: Any) -> None:
    """Gives one of the user's data set classes the varied size. An extra sample repeats the first."""
    length, item = vars(kind).get("__len__"), vars(kind).get("__getitem__")
    source = getattr(length, "__code__", None)
    if length is None or item is None or source is None or not is_users[source.co_filename]:
        return
    if issubclass(kind, (IterableDataset, TensorDataset, Subset, ConcatDataset)):
        return

    def is_view(dataset: object) -> bool:  # Its size follows from another's, which is varied.
        return any(isinstance(part, Dataset) for part in getattr(dataset, "__dict__", {}).values())

    def varied_length(original: Function, dataset: Any) -> int:
        real: int = original(dataset)
        return real if type(dataset).__len__ is not kind.__len__ or is_view(dataset) else _size(dataset, real)

    def varied_item(original: Function, dataset: Any, index: Any) -> Any:
        extra = (
            _any_varied and isinstance(index, numbers.Integral) and length(dataset) == index < len(dataset)
        )
        return original(dataset, 0 if extra else index)

    wrap(kind, "__len__", varied_length)
    wrap(kind, "__getitem__", varied_item)


def install() -> None:
    wrap(TensorDataset, "__init__", _make_tensor_dataset)

    def watch_subclass(kind: Any, /, **options: Any) -> None:
        super(Dataset, kind).__init_subclass__(**options)
        _watch(kind)
        if issubclass(kind, IterableDataset):
            streams.watch_class(kind)

    Dataset.__init_subclass__ = classmethod(watch_subclass)  # type: ignore[assignment, method-assign]
