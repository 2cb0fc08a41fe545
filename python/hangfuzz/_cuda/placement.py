"""Where a tensor is: a tag on its storage, so that views and `.data` agree for free.

A place is a GPU's index, HOST, or UNKNOWN for a tensor that was made out of our sight. An unknown
tensor looks like a host tensor, but is never the cause of a wrong-device error.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction, _functorch
from torch.nn import Parameter

from .patching import supply

HOST = -1
UNKNOWN = -2
# Only `common_place` gives these two.
NO_TENSORS = -3
MIXED = -4

# The last two are for shape-only tensors.
supply(
    torch.UntypedStorage,
    hangfuzz_place=UNKNOWN,
    hangfuzz_pinned=False,
    hangfuzz_holds=None,
    hangfuzz_size=None,
)


class _Call(threading.local):
    place = UNKNOWN


call = _Call()
"""Where the call in progress works, and so where the tensors that its C++ makes belong."""


def is_wrapper(value: object) -> bool:
    """Whether this is a tensor that keeps its values in other tensors, as DTensor does."""
    return isinstance(value, Tensor) and hasattr(value, "__tensor_flatten__")


def storages_of(tensor: Any) -> list[Any]:
    """The storages that hold a tensor's values. Call it with torch functions disabled."""
    if is_wrapper(tensor):
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [storage for part in tensors_in(inner) for storage in storages_of(part)]
    if _functorch.is_functorch_wrapped_tensor(tensor):
        return storages_of(_functorch.get_unwrapped(tensor))
    if not tensor.is_cpu or tensor.is_mkldnn:
        return []
    if tensor.layout != torch.strided:
        return [(tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()]
    return [tensor.untyped_storage()]


def place_of(tensor: Any) -> int:
    with DisableTorchFunction():
        place = common_place((tensor,))
        if place != MIXED:
            return place
        storages = storages_of(tensor)
        return storages[0].hangfuzz_place if storages else UNKNOWN


def place_in_handler(tensor: Any) -> int:
    """`place_of`, but quicker, for where the function mode is off."""
    if type(tensor) is Tensor or type(tensor) is Parameter:
        try:
            return tensor.untyped_storage().hangfuzz_place  # type: ignore[attr-defined, no-any-return]
        except RuntimeError:
            pass
    return place_of(tensor)


def set_place(value: object, place: int) -> None:
    with DisableTorchFunction():
        for tensor in tensors_in((value,)):
            for storage in storages_of(tensor):
                storage.hangfuzz_place = place


def place_new(value: Any, place: int) -> None:
    """Tags the tensors in a result that have no place yet."""
    if type(value) is Tensor and value.is_cpu:
        try:
            storage: Any = value.untyped_storage()
        except RuntimeError:  # Sparse, or wrapped by functorch.
            pass
        else:
            if storage.hangfuzz_place == UNKNOWN:
                storage.hangfuzz_place = place
            return
    if isinstance(value, (tuple, list)):
        for item in value:
            place_new(item, place)
    elif isinstance(value, Tensor):
        with DisableTorchFunction():
            for storage in storages_of(value):
                if storage.hangfuzz_place == UNKNOWN:
                    storage.hangfuzz_place = place


def common_place(values: Iterable[Any], found: int = NO_TENSORS) -> int:
    """The one place of all tensors among `values`, or MIXED if that needs a closer look.

    This runs for every operation.
    """
    for value in values:
        kind = type(value)
        if kind is Tensor or kind is Parameter:
            try:
                place = value.untyped_storage().hangfuzz_place
            except RuntimeError:
                return MIXED
        elif kind is int or kind is float or kind is bool or value is None:
            continue
        elif isinstance(value, (tuple, list)):
            place = common_place(value, found)
        elif isinstance(value, Tensor):
            return MIXED
        else:
            continue
        if place != found:
            if found != NO_TENSORS:
                return MIXED
            found = place
    return found


def leading_place(tensors: Iterable[Tensor]) -> int:
    """Where an operation on tensors from several places runs: on the first GPU among them."""
    lowest = HOST
    for tensor in tensors:
        place = place_of(tensor)
        if place >= 0:
            return place
        lowest = min(lowest, place)
    return lowest


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, (tuple, list)):
            yield from tensors_in(value)


def describe(place: int) -> str:
    return f"cuda:{place}" if place >= 0 else "cpu"
