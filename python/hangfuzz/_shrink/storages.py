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
from collections.abc import Sequence
from operator import mul
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from .._base.events import Function
from .._hooks.models import RESIZE_STORAGE, STORAGE_SIZES
from .._rank import Rank, current
from . import summaries
from .summaries import Piece, Summary

# The level of real values that only made-up ones have steered, such as flags, or that ranks have shared.
STEERED = 0.5
REAL = frozenset({type(None), float})  # The types of real storages' tags.

_MAP_NORESERVE = 0x4000
_MAX_ADDRESSES = 1 << 42
_ALIGNMENT = 64
_CPU = torch.device("cpu")

USUAL_THRESHOLD = 1 << 16
_capacity = torch.UntypedStorage.nbytes
_storage_at = torch._C._construct_storage_from_data_pointer


class ShapeOnly:
    """What a rank holds for its shape-only tensors."""

    def __init__(self, rank: Rank) -> None:
        self.threshold = sys.maxsize  # A tensor with this many elements is large.
        self.base = self.starts = self.storages_made = 0
        self.is_sampling = False
        self.payload_numbers = itertools.count()
        self.payloads: dict[int, Any] = {}  # Those of calls in flight.
        # What an error may be put down to: a made-up value that the host has read, one that an operator has
        # refused although its shape is right, or a changed config.
        self.last_read: tuple[CodeType, int] | None = None
        self.rejection: BaseException | None = None
        self.has_shrunk = False

    def set_threshold(self, elements: int) -> None:
        self.threshold = elements

    def reserve_addresses(self) -> None:
        size = _MAX_ADDRESSES
        while not self.starts:
            try:
                self._range = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
                self.base, self.starts = ctypes.addressof(ctypes.c_char.from_buffer(self._range)), size // 4
            except OSError:
                size //= 2
        self._range.madvise(mmap.MADV_DONTDUMP)


def threshold() -> int:
    return current().part(ShapeOnly).threshold


def make(
    shape: Sequence[int], stride: Sequence[int], dtype: torch.dtype, size: int, summary: Summary
) -> Tensor:
    state = current().part(ShapeOnly)
    if not state.storages_made:
        current().driver.note(
            f"tensors of {state.threshold} or more elements were shape-only, "
            "so the model's values were made up"
        )
    if size > 3 * state.starts:
        current().driver.unsupported(f"a shape-only tensor of {size} bytes exceeds the address space")
    # Storages overlap, but begin apart: libraries tell shared weights by their addresses.
    storage: Any = _storage_at(state.base + state.storages_made * _ALIGNMENT % state.starts, _CPU, size)
    state.storages_made += 1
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


def is_shape_only(tensor: Tensor) -> bool:
    held = holds(tensor)
    return held is not None and type(held) is not float


def is_large(tensor: Tensor) -> bool:
    """Integers stay real at any size: they are tokens, indices and pickles, which steer the script."""
    return tensor.numel() >= threshold() and tensor.dtype.is_floating_point


def capacity(tensor: Tensor) -> int:
    return _capacity(tensor.untyped_storage())


def span(shape: Sequence[int], stride: Sequence[int]) -> int:
    """How many elements lie from a tensor's first to its last."""
    return 0 if 0 in shape else 1 + sum(map(mul, shape, stride)) - sum(stride)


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


def _resize(proceed: Function, storage: Any, size: int) -> Any:
    """FSDP frees a storage by resizing it, and checks the size."""
    held = storage.hangfuzz_holds
    if held is None or type(held) is float:
        return proceed(storage, size)
    if size > _capacity(storage):
        current().driver.unsupported("growing the storage of a shape-only tensor is not simulated")
    storage.hangfuzz_size = size
    return storage


def _size(proceed: Function, storage: Any) -> Any:
    return proceed(storage) if storage.hangfuzz_size is None else storage.hangfuzz_size


def install(rank: Rank) -> None:
    rank.part(ShapeOnly).reserve_addresses()
    RESIZE_STORAGE.subscribe(_resize)
    for hook in STORAGE_SIZES:
        hook.subscribe(_size)
