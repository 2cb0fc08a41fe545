"""Crosses between real values and summaries: sums up the former, and makes up values for the latter.

Made-up values follow from the digest alone, so ranks get equal ones just where real ones would be equal.
Call these functions with the modes off, as they are inside an operator.
"""

from __future__ import annotations

import ctypes
import functools
import math
import sys
import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _cuda
from .._cuda.unknown_kernels import HIGHEST, LOWEST
from . import storages, summaries
from .summaries import INFINITE, NAN, USUAL, Piece, Summary

_PERIOD = 65521
_MAX_SUMMED_UP = 1 << 18  # Elements. Of a larger real tensor the first stand for the rest.


@functools.cache
def _table(dtype: torch.dtype) -> Tensor:
    """Two periods."""
    if dtype == torch.float64:
        generator = torch._C.Generator().manual_seed(1)
        return torch.empty(_PERIOD, dtype=dtype).uniform_(LOWEST, HIGHEST, generator=generator).repeat(2)
    numbers = _table(torch.float64)
    return (numbers if dtype.is_floating_point or dtype.is_complex else numbers.round()).to(dtype)


def prepare() -> None:
    """In the warm parent, so that the ranks share the tables."""
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        _table(dtype)


def make_up(
    summary: Summary, shape: Sequence[int], stride: Sequence[int], dtype: torch.dtype, skip: int = 0
) -> Tensor:
    """`stride` must be dense. `skip` leaves out that many elements at the start."""
    digest, level, number = summary
    if number is None and level >= INFINITE and dtype.is_floating_point:
        number = math.nan if level == NAN else math.inf
    if number is not None:
        return torch.empty_strided(shape, stride, dtype=dtype).copy_(scalar(number))
    table, count = _table(dtype), math.prod(shape)
    if count > _PERIOD:
        table = table.repeat(count // len(table) + 2)
    made = table.as_strided(shape, stride, (digest + skip) % _PERIOD).clone()
    if dtype.is_floating_point:
        storages.tag(made if level == USUAL else made.copy_(made.double() * level), level)
    else:
        storages.tag(made, storages.STEERED)
    return made


def scalar(number: summaries.Number) -> Tensor:
    return torch.tensor(number, dtype=torch.float64 if type(number) is float else None)


def bytes_of(tensor: Tensor) -> bytes:
    """Of a real tensor: in memory's order if it is dense."""
    dense = tensor if storages.is_dense(tensor) else tensor.contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes)


def _sample_of(tensor: Tensor) -> Tensor:
    if 0 in tensor.stride():  # Expanded.
        shape = [
            size if step else min(size, 1) for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        ]
        tensor = tensor.as_strided(shape, tensor.stride())
    while tensor.numel() > _MAX_SUMMED_UP:
        tensor = (
            tensor[0]
            if len(tensor) == 1
            else tensor[: max(1, len(tensor) * _MAX_SUMMED_UP // tensor.numel())]
        )
    return tensor


def _sum_up(tensor: Tensor, level: float, data: bytes | None = None) -> Summary:
    """`data` is `bytes_of` it, if the caller has that."""
    count = tensor.numel()
    if count > _MAX_SUMMED_UP or 0 in tensor.stride():
        tensor, data = _sample_of(tensor), None
        count = tensor.numel()
    if count == 1 and level == 0 and not tensor.is_complex():
        return summaries.constant(tensor.item())
    level = max(level, USUAL)
    if count and tensor.dtype.is_floating_point and tensor.itemsize > 1:
        level = max(level, summaries.level_of(tensor.max().item()))
    return Summary(zlib.crc32(data or bytes_of(tensor)), level)


def summary_of(tensor: Tensor) -> Summary:
    """Of any dense tensor."""
    return summary_with(tensor, storages.holds(tensor))


def summary_with(tensor: Tensor, held: Any) -> Summary:
    """For a caller that has the tag."""
    if type(held) is Summary and not tensor.storage_offset():
        return held
    if type(held) in storages.REAL:
        return _sum_up(tensor, held or 0)
    return storages.summary_of(tensor, held)


def describe(tensor: Tensor, most_real: int | None = None) -> list[Piece]:
    """Its elements in order, from 0. A real tensor keeps its values if it has fewer than `most_real`."""
    if tensor.numel() == 0:
        return []
    if storages.is_shape_only(tensor):
        if tensor.is_contiguous():
            return storages.pieces_of(tensor, storages.holds(tensor))
        return [Piece(0, tensor.nbytes, 0, summary_of(tensor))]
    keeps = not tensor.dtype.is_floating_point or tensor.numel() < (most_real or storages.threshold())
    return [Piece(0, tensor.nbytes, 0, summary_of(tensor), bytes_of(tensor.contiguous()) if keeps else None)]


def from_pieces(pieces: Sequence[Piece], dtype: torch.dtype) -> Tensor:
    """A flat real tensor."""
    width = dtype.itemsize
    if len(pieces) == 1 and pieces[0].data is None:
        start, end, origin, summary, _ = pieces[0]
        return make_up(summary, ((end - start) // width,), (1,), dtype, (start - origin) // width)
    flat = torch.zeros(pieces[-1].end // width if pieces else 0, dtype=dtype)
    level = 0.0
    for piece in pieces:
        start, end, origin, _, data = piece
        if data is None:
            part = from_pieces([piece], dtype)
            level, data = max(level, storages.holds(part) or 0), bytes_of(part)
        else:
            data = data[start - origin : end - origin]
        ctypes.memmove(flat.data_ptr() + start, data, min(len(data), flat.nbytes - start))
    storages.tag(flat, level or None)
    return flat


def realised(tensor: Tensor) -> Tensor:
    """The tensor if it is real, or else a real one in its place."""
    held = storages.holds(tensor)
    if type(held) in storages.REAL:
        return tensor
    pieces, stride = storages.pieces_of(tensor, held), tensor.stride()
    if stride == (1,):
        return from_pieces(pieces, tensor.dtype)
    if storages.span(tensor.shape, stride) <= max(tensor.numel(), _PERIOD):
        return from_pieces(pieces, tensor.dtype).as_strided(tensor.shape, stride)
    return make_up(summaries.merge(pieces), (tensor.numel(),), (1,), tensor.dtype).view(tensor.shape)


def write_back(target: Tensor, real: Tensor) -> None:
    """Gives a shape-only tensor the values of a small real one of its shape."""
    if not (storages.is_dense(target) and target.numel()):
        storages.write(target, summary_of(real))
        return
    data = bytes_of(real)
    summary = _sum_up(real, storages.holds(real) or 0, data)
    if real.stride() != target.stride():
        data = bytes_of(torch.empty_like(target).copy_(real))
    storages.write(target, [Piece(0, target.nbytes, 0, summary, data)])


def amplify(tensor: Tensor, factor: float) -> None:
    """Makes all that is made up from this tensor larger. It may be called with the modes on."""

    def raise_level(tensors: Sequence[Tensor]) -> None:
        with _cuda.suspended():
            if storages.is_shape_only(tensors[0]):
                digest, level, _ = summary_of(tensors[0])
                storages.write(tensors[0], Summary(digest, max(level, factor)))
            else:
                storages.tag(tensors[0], max(storages.holds(tensors[0]) or 0, factor))

    if storages.threshold() != sys.maxsize:
        _cuda.when_ready([tensor], raise_level)


def assign(target: Tensor, pieces: list[Piece]) -> None:
    """Gives any tensor what `describe` said of another, behind autograd's back."""
    if not pieces:
        return
    has_values = all(piece.data is not None for piece in pieces)
    if storages.is_shape_only(target) or (target.numel() >= storages.threshold() and not has_values):
        storages.write(target, pieces if target.is_contiguous() else summaries.merge(pieces))
        return
    with torch.inference_mode():
        target.data.copy_(from_pieces(pieces, target.dtype).view(target.shape))
