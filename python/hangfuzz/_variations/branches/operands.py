"""Reads the operands of a test as numbers, without making the host wait for its GPU."""

from __future__ import annotations

import collections
import ctypes
import datetime
import math
import zlib
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _cuda
from ..._base.batches import is_plain
from ..._shrink import storages
from ..._shrink.digests import digest_of

Number = int | float

_OF_NUMPY = ("__array_interface__", "dtype")
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_MAX_WHOLE = 1 << 53  # A larger one would not survive as a float.


class Remainder(NamedTuple):
    """`counter % period`, on its way to the test that it is the left side of."""

    value: Any
    counter: object
    period: object


def _is_readable(tensor: Tensor) -> bool:
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # As under `vmap`.
        return False
    return is_plain(tensor) and not _cuda.is_pending(tensor) and not storages.is_shape_only(tensor)


def is_array(value: object) -> bool:
    return isinstance(value, Tensor) or all(hasattr(type(value), name) for name in _OF_NUMPY)


def number_of(value: Any) -> Number | None:
    """None for anything else, and for a truth value: that is turned where it is computed."""
    kind = type(value)
    if kind is float or (kind is int and abs(value) < _MAX_WHOLE):
        return value  # type: ignore[no-any-return]
    if value is None or kind is str or kind is bool or kind is int:
        return None
    if isinstance(value, Tensor):
        with _cuda.suspended():
            return number_of(value.item()) if value.numel() == 1 and _is_readable(value) else None
    if is_array(value):
        return number_of(value.item()) if value.size == 1 and value.dtype.kind in "iuf" else None
    if isinstance(value, (int, float)):
        return number_of(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, datetime.timedelta):
        return float(value.total_seconds())
    if isinstance(value, datetime.datetime):
        return number_of(value - datetime.datetime(1970, 1, 1, tzinfo=value.tzinfo and datetime.timezone.utc))
    return None


def size_of(value: object) -> Number | None:
    """What a truth test goes by."""
    return len(value) if isinstance(value, CONTAINERS) else number_of(value)


def count_in(array: Any) -> tuple[int, int] | None:
    """How many of its elements are true, and how many it has."""
    if isinstance(array, Tensor):
        with _cuda.suspended():
            return (int(array.count_nonzero()), array.numel()) if _is_readable(array) else None
    return (int((array != 0).sum()), array.size) if is_array(array) and array.dtype.kind in "biuf" else None


def extreme_of(array: Any, highest: bool) -> tuple[float, int] | None:
    """Of an array of fractions: that element, and its flat index."""
    with _cuda.suspended():
        if isinstance(array, Tensor):
            has_fractions = array.is_floating_point() and array.element_size() > 1 and _is_readable(array)
        else:
            has_fractions = is_array(array) and array.dtype.kind == "f"
        if not has_fractions or 0 in array.shape:
            return None
        index = int(array.argmax() if highest else array.argmin())
        return float(array.reshape(-1)[index].item()), index


def set_only(mask: Any, index: int | None) -> None:
    """Makes that element true, and all the others false."""
    with _cuda.suspended():
        flat = mask.reshape(-1) & False
        if index is not None:
            flat[index] = True
        mask[...] = flat.reshape(mask.shape)


def digest_of_values(values: tuple[Any, ...]) -> int:
    with _cuda.suspended():
        digest = digest_of(part for part in values if isinstance(part, Tensor) and _is_readable(part))
    others = (part.tobytes() for part in values if hasattr(part, "tobytes") and is_array(part))
    return digest ^ zlib.crc32(b"".join(others))


def rounded(number: Number) -> Number:
    """A rank may keep a double of what it has sent the others as a float."""
    return ctypes.c_float(number).value if abs(number) < 1 << 24 else number


def is_distinctive(number: Number) -> bool:
    """Whether an equal number is surely the same value, whatever its name."""
    return math.isfinite(number) and number * 1024 % 1 != 0 and rounded(round(number, 4)) != rounded(number)
