"""Looks into batches, whatever containers hold their tensors."""

from __future__ import annotations

import copy
import ctypes
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeGuard

from torch import Tensor

from .. import _gpu
from .._size import storages, values
from .._size.storages import is_plain
from .._size.summaries import INFINITE

_SAMPLE_BYTES = 1 << 16


def leaves_of(value: object) -> Iterator[object]:
    if isinstance(value, Mapping):
        parts: Iterable[object] = value.values()
    elif isinstance(value, (list, tuple)):
        parts = value
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = (getattr(value, field.name, None) for field in dataclasses.fields(value))
    else:
        yield value
        return
    for part in parts:
        yield from leaves_of(part)


def has_samples(leaf: object) -> TypeGuard[Tensor]:
    return (
        isinstance(leaf, Tensor)
        and is_plain(leaf)
        and not leaf.requires_grad
        and min(leaf.shape, default=0) > 0
    )


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """A copy of the containers with their tensors changed. Unknown containers are left alone."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, MutableMapping):
        changed = copy.copy(value)
        for key in list(value):
            changed[key] = map_tensors(change, value[key])
        return changed
    if type(value) in (list, tuple):
        return type(value)(map_tensors(change, part) for part in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(map_tensors(change, part) for part in value))
    return value


def _bytes_of(tensor: Tensor, most: int | None) -> bytes:
    if storages.is_shape_only(tensor):
        return str(values.summary_of(tensor).digest).encode()
    flat = tensor.detach().contiguous()
    return ctypes.string_at(flat.data_ptr(), min(flat.nbytes, most or flat.nbytes))


def _number(parts: Iterable[bytes]) -> int:
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part)
    return int.from_bytes(digest.digest(), "big")


def _comparable_bytes(tensor: Tensor) -> bytes:
    if storages.is_shape_only(tensor):
        digest, level, _ = values.summary_of(tensor)
        return b"not finite" if level >= INFINITE else str(digest).encode()
    if tensor.is_floating_point():
        tensor = tensor.detach().float().nan_to_num(1e30, 2e30, -2e30) + 0.0
    return _bytes_of(tensor, None)


def digest_of(tensors: Iterable[Tensor]) -> int:
    """Of all the values that this rank holds, with NaN equal to NaN. Call it with the GPUs suspended."""
    local = (getattr(tensor, "_local_tensor", tensor) for tensor in tensors)
    held = (tensor for tensor in local if is_plain(tensor) and tensor.untyped_storage().nbytes())
    return _number(map(_comparable_bytes, held))


def fingerprint(batch: object) -> Callable[[], str]:
    """Gives equal text for equal batches. Where it cannot tell, it says that they are equal."""

    @functools.cache
    def compute() -> str:
        leaves = list(leaves_of(batch))
        with _gpu.suspended():
            tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor) and is_plain(leaf)]
            if any(map(_gpu.is_pending, tensors)):
                return "pending"
            parts = [_bytes_of(tensor, _SAMPLE_BYTES) for tensor in tensors]
        if not tensors:
            parts = [_bytes_of_other(leaf) for leaf in leaves]
        return f"{_number(parts):x}"

    return compute


def digests_of_samples(batch: object) -> list[tuple[tuple[int, ...], list[int]]]:
    """For each tensor, a sample's shape and the digest of each sample."""
    with _gpu.suspended():
        return [
            (tuple(leaf.shape[1:]), [_number([_bytes_of(sample, _SAMPLE_BYTES)]) for sample in leaf])
            for leaf in leaves_of(batch)
            if has_samples(leaf) and not _gpu.is_pending(leaf) and not storages.is_shape_only(leaf)
        ]


def _bytes_of_other(leaf: object) -> bytes:
    if isinstance(leaf, (str, bytes, int, float)):
        return repr(leaf).encode()
    return bytes(leaf.tobytes()) if hasattr(leaf, "__array_interface__") and hasattr(leaf, "tobytes") else b""
