"""Shape-only storages. They have an address and a size, so views, DDP's buckets and FSDP work as ever.

The address is in one reserved range that no operator touches. A tag says what a storage holds:

    None        real values
    a float     real values that were computed from made-up ones; the number is their level
    a Summary   no values
    a list      no values, and pieces of it were written separately

Call these functions with the modes off, as they are inside an operator.
"""

from __future__ import annotations

import ctypes
import itertools
import mmap
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._gpu import listening
from .._script.patching import Function, define, wrap
from .._sim import engine
from . import summaries
from .summaries import Piece, Summary

# The level of real values that only made-up ones have steered, such as flags, or that ranks have shared.
STEERED = 0.5

_MAP_NORESERVE = 0x4000
_MOST_ADDRESSES = 1 << 42
_ALIGNMENT = 64
_CPU = torch.device("cpu")

USUAL_THRESHOLD = 1 << 16
threshold = sys.maxsize  # A tensor with this many elements is large.

on_first_use: Callable[[], None] | None = None

_range: mmap.mmap
_base = _starts = 0
_numbers = itertools.count()
_capacity = torch.UntypedStorage.nbytes
_storage_at = torch._C._construct_storage_from_data_pointer
define(torch.UntypedStorage, hangfuzz_holds=None, hangfuzz_size=None)


def _reserve() -> None:
    global _range, _base, _starts
    size = _MOST_ADDRESSES
    while True:
        try:
            _range = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
            break
        except OSError:
            size //= 2
    _range.madvise(mmap.MADV_DONTDUMP)
    _base, _starts = ctypes.addressof(ctypes.c_char.from_buffer(_range)), size // 4


def make(
    shape: Sequence[int], stride: Sequence[int], dtype: torch.dtype, size: int, summary: Summary
) -> Tensor:
    global on_first_use
    if on_first_use is not None and engine.is_rank():
        on_first_use()
        on_first_use = None
    if size > 3 * _starts:
        listening.listener.unsupported(f"a shape-only tensor of {size} bytes exceeds the address space")
    # Storages overlap, but begin apart: libraries tell shared weights by their addresses.
    storage: Any = _storage_at(_base + next(_numbers) * _ALIGNMENT % _starts, _CPU, size)
    storage.hangfuzz_holds = summary
    return torch.empty(0, dtype=dtype).set_(storage, 0, shape, stride)


def holds(tensor: Any) -> Any:
    """The tag of its storage."""
    try:
        return tensor.untyped_storage().hangfuzz_holds
    except RuntimeError:  # It is sparse, or wraps another.
        return None


def tag(tensor: Any, held: object) -> None:
    tensor.untyped_storage().hangfuzz_holds = held


def is_plain(tensor: Tensor) -> bool:
    """Whether it is one dense block of this rank's, so that touching it makes no distributed call."""
    wrapped = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return not wrapped and tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta


def is_shape_only(tensor: Tensor) -> bool:
    held = holds(tensor)
    return held is not None and type(held) is not float


def is_large(tensor: Tensor) -> bool:
    """Integers stay real at any size: they are tokens, indices and pickles, which steer the script."""
    return tensor.numel() >= threshold and tensor.dtype.is_floating_point


def capacity(tensor: Tensor) -> int:
    return _capacity(tensor.untyped_storage())


def span(shape: Sequence[int], stride: Sequence[int]) -> int:
    """How many elements lie from a tensor's first to its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, stride, strict=True))


def extent(tensor: Tensor) -> tuple[int, int]:
    """Its first byte in the storage, and the one after its last."""
    start = int(tensor.storage_offset()) * tensor.itemsize
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    return start, start + span(tensor.shape, tensor.stride()) * tensor.itemsize


def is_dense(tensor: Tensor) -> bool:
    return tensor.is_contiguous() or span(tensor.shape, tensor.stride()) == tensor.numel()


def pieces_of(tensor: Tensor, held: Summary | list[Piece]) -> list[Piece]:
    """Of the extent of a shape-only tensor, from 0."""
    start, end = extent(tensor)
    if isinstance(held, list):
        return summaries.cut(held, start, end)
    return [Piece(0, end - start, -start, held)] if start < end else []


def summary_of(tensor: Tensor, held: Summary | list[Piece]) -> Summary:
    if isinstance(held, list):
        return summaries.merge(pieces_of(tensor, held)) if tensor.numel() else Summary(0)
    offset = tensor.storage_offset()
    return summaries.from_offset(held, int(offset) * tensor.itemsize) if offset else held


def write(tensor: Tensor, contents: Summary | list[Piece]) -> None:
    """Overwrites a tensor, whose storage is shape-only from now on. Pieces are in memory's order."""
    storage: Any = tensor.untyped_storage()
    size = _capacity(storage)
    if tensor.nbytes == size:
        plain = isinstance(contents, list) and len(contents) == 1 and contents[0][2::2] == (0, None)
        storage.hangfuzz_holds = contents[0].summary if plain else contents  # type: ignore[union-attr]
        return
    held = storage.hangfuzz_holds
    if not isinstance(held, list):
        held = storage.hangfuzz_holds = [Piece(0, size, 0, held if isinstance(held, Summary) else Summary(0))]
    start, end = extent(tensor)
    if isinstance(contents, Summary):
        contents = [Piece(0, end - start, 0, contents)]
    if start == end:
        return
    if end - start != tensor.nbytes:  # What lies between its elements stays.
        contents = [Piece(0, end - start, 0, summaries.merge(summaries.cut(held, start, end) + contents))]
    summaries.paste(held, contents, start)


def settle_as_shared(tensor: Tensor) -> None:
    """Other ranks now have these real values too. Varying them here alone would set the ranks apart."""
    if type(holds(tensor)) is float:
        tag(tensor, STEERED)


def _resize(original: Function, storage: Any, size: int) -> Any:
    """FSDP frees a storage by resizing it, and checks the size."""
    held = storage.hangfuzz_holds
    if held is None or type(held) is float:
        return original(storage, size)
    if size > _capacity(storage):
        listening.listener.unsupported("growing the storage of a shape-only tensor is not simulated")
    storage.hangfuzz_size = size
    return storage


def _size(original: Function, storage: Any) -> Any:
    return original(storage) if storage.hangfuzz_size is None else storage.hangfuzz_size


def install() -> None:
    _reserve()
    wrap(torch.UntypedStorage, "resize_", _resize)
    wrap(torch.UntypedStorage, "nbytes", _size)
    define(torch.UntypedStorage, size=torch.UntypedStorage.nbytes)
