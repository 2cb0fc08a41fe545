"""Digests of tensors and batches, whether their values are real or shape-only."""

from __future__ import annotations

import ctypes
import functools
import hashlib
from collections.abc import Callable, Iterable

from torch import Tensor

from .. import _cuda
from .._base.batches import has_samples, is_plain, leaves_of
from . import storages, values
from .summaries import INFINITE

_SAMPLE_BYTES = 1 << 16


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
        with _cuda.suspended():
            tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor) and is_plain(leaf)]
            if any(map(_cuda.is_pending, tensors)):
                return "pending"
            parts = [_bytes_of(tensor, _SAMPLE_BYTES) for tensor in tensors]
        if not tensors:
            parts = [_bytes_of_other(leaf) for leaf in leaves]
        return f"{_number(parts):x}"

    return compute


def digests_of_samples(batch: object) -> list[tuple[tuple[int, ...], list[int]]]:
    """For each tensor, a sample's shape and the digest of each sample."""
    with _cuda.suspended():
        return [
            (tuple(leaf.shape[1:]), [_number([_bytes_of(sample, _SAMPLE_BYTES)]) for sample in leaf])
            for leaf in leaves_of(batch)
            if has_samples(leaf) and not _cuda.is_pending(leaf) and not storages.is_shape_only(leaf)
        ]


def _bytes_of_other(leaf: object) -> bytes:
    if isinstance(leaf, (str, bytes, int, float)):
        return repr(leaf).encode()
    return bytes(leaf.tobytes()) if hasattr(leaf, "__array_interface__") and hasattr(leaf, "tobytes") else b""
