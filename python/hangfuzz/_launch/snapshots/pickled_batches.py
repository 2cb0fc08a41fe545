"""Batches as bytes. Shared memory would need files and a socket, which no two runs name alike."""

from __future__ import annotations

import ctypes
import io
import pickle
from typing import Any

import torch
from torch import Tensor

from ... import _cuda


class Pickled(bytes):
    """A batch on its way from a worker."""


def _rebuild(values: bytes, dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]) -> Tensor:
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), values, len(values))
    return tensor


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Torch's own would give each view a copy of its whole storage."""
        is_dense = type(value) is Tensor and value.layout == torch.strided and not value.is_quantized
        if not is_dense or value.is_nested or value.requires_grad:
            return NotImplemented
        own = value.clone()
        return _rebuild, (
            ctypes.string_at(own.data_ptr(), own.nbytes),
            own.dtype,
            tuple(own.shape),
            own.stride(),
        )


def to_bytes(batch: object) -> Pickled:
    file = io.BytesIO()
    with _cuda.suspended():
        _Pickler(file).dump(batch)
    return Pickled(file.getvalue())


def from_bytes(pickled: bytes) -> Any:
    with _cuda.suspended():
        return pickle.loads(pickled)
