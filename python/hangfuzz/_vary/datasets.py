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
_DROPPED = (
    "a run with one more sample in a data set was dropped: the script looked up something that hangfuzz may "
    "have had no way to lengthen"
)

_sizes: dict[Point, int] = {}
_real_lengths: dict[object, Function] = {}  # By the `__len__` that varies each.
_any_longer = False


def _size(dataset: object, real: int) -> int:
    """Ranks that make the same data set come to the same point, whatever else each has made."""
    global _any_longer
    name = type(dataset).__name__
    point = _point(name, real)
    if point not in _sizes and real >= _SMALLEST and len(_sizes) < _MOST_POINTS and points.is_active():
        # One more than a power of two leaves a remainder of one for the usual batch sizes and rank counts.
        _sizes[point] = points.choose(point, real, (1 << ((real - 2).bit_length() - 1)) + 1, real + 1)
        _any_longer |= _sizes[point] > real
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


def _vary_length(kind: Any, length: Function) -> None:
    def is_view(dataset: object) -> bool:  # Its size follows from another's, which is varied.
        return any(isinstance(part, Dataset) for part in vars(dataset).values())

    def varied_length(original: Function, dataset: Any) -> int:
        real: int = original(dataset)
        if type(dataset).__len__ is not kind.__len__ or is_view(dataset):
            return real
        size = _size(dataset, real)
        if size > real:
            _lengthen_lists(vars(dataset), real)
        return size

    wrap(kind, "__len__", varied_length)
    _real_lengths[kind.__len__] = length


def _item(original: Function, dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
    length = _real_lengths.get(type(dataset).__len__)
    if _any_longer and args and length is not None and (real := length(dataset)) < len(dataset):
        args = _without_extra(args[0], real), *args[1:]
    return original(dataset, *args, **kwargs)


def _watch(kind: Any) -> None:
    """Gives one of the user's data set classes the varied size, which its subclasses inherit."""
    if issubclass(kind, (IterableDataset, TensorDataset, Subset, ConcatDataset)):
        return
    length = vars(kind).get("__len__")
    source = getattr(length, "__code__", None)
    if source is not None and is_users[source.co_filename] and "__getitem__" in vars(kind):
        _vary_length(kind, kind.__len__)
    if getattr(kind, "__len__", None) in _real_lengths:
        wrap(kind, "__getitem__", _item)
        wrap(kind, "__getitems__", _item)


def drop_run_if_to_blame(error: BaseException) -> None:
    """The script may hold more for each sample, in an array or outside the data set, that is not longer."""
    if _any_longer and isinstance(error, LookupError):
        points.chooser.tell("note", _DROPPED)
        points.chooser.cut("")


def install() -> None:
    wrap(TensorDataset, "__init__", _make_tensor_dataset)

    def watch_subclass(kind: Any, /, **options: Any) -> None:
        super(Dataset, kind).__init_subclass__(**options)
        _watch(kind)
        if issubclass(kind, IterableDataset):
            streams.watch_class(kind)

    Dataset.__init_subclass__ = classmethod(watch_subclass)  # type: ignore[assignment, method-assign]
