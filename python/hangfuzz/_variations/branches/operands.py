"""Reads the operands of a test as numbers, without making the host wait for its GPU."""

from __future__ import annotations

import ctypes
import datetime
import math
import numbers
import zlib
from collections.abc import Sized
from typing import Any, NamedTuple

from torch import Tensor

from ... import _cuda
from ..._base.batches import is_plain
from ..._shrink import storages
from ..._shrink.digests import digest_of

Number = int | float

_OF_NUMPY = ("__array_interface__", "dtype")
_CONTAINERS = (list, tuple, dict, set, frozenset)


class Remainder(NamedTuple):
    """`counter % period`, on its way to the test that it is the left side of."""

    value: Any
    counter: object
    period: object


def _is_readable(tensor: Tensor) -> bool:
    return is_plain(tensor) and not _cuda.is_pending(tensor) and not storages.is_shape_only(tensor)


def is_array(value: object) -> bool:
    return isinstance(value, Tensor) or all(hasattr(type(value), name) for name in _OF_NUMPY)


def number_of(value: Any) -> Number | None:
    """None for anything else, and for a truth value: that is turned where it is computed."""
    kind = type(value)
    if kind is int or kind is float:
        return value  # type: ignore[no-any-return]
    if value is None or kind is str or kind is bool:
        return None
    if isinstance(value, Tensor):
        with _cuda.suspended():
            return number_of(value.item()) if value.numel() == 1 and _is_readable(value) else None
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, datetime.timedelta):
        return float(value.total_seconds())
    if isinstance(value, datetime.datetime):
        return value.timestamp()
    return number_of(value.item()) if is_array(value) and getattr(value, "size", 0) == 1 else None


def size_of(value: object) -> Number | None:
    """What a truth test goes by."""
    return len(value) if isinstance(value, _CONTAINERS) and isinstance(value, Sized) else number_of(value)


def count_in(array: Any) -> tuple[int, int] | None:
    """How many of its elements are true, and how many it has."""
    if isinstance(array, Tensor):
        with _cuda.suspended():
            return (int(array.count_nonzero()), array.numel()) if _is_readable(array) else None
    return (int((array != 0).sum()), array.size) if hasattr(array, "tobytes") and is_array(array) else None


def digest_of_values(values: tuple[Any, ...]) -> int:
    with _cuda.suspended():
        digest = digest_of(part for part in values if isinstance(part, Tensor) and not _cuda.is_pending(part))
    others = (part.tobytes() for part in values if hasattr(part, "tobytes") and is_array(part))
    return digest ^ zlib.crc32(b"".join(others))


def rounded(number: Number) -> Number:
    """A rank may keep a double of what it has sent the others as a float."""
    return ctypes.c_float(number).value if abs(number) < 1 << 24 else number


def is_distinctive(number: Number) -> bool:
    """Whether an equal number is surely the same value, whatever its name."""
    return math.isfinite(number) and number * 1024 % 1 != 0 and rounded(round(number, 4)) != rounded(number)
