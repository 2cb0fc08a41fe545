"""Shared memory through which the values of calls travel to the engine and back."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .._base.descriptors import map_over, move_descriptor
from . import wire
from .rank import Rank, current

_FIRST_SEGMENT_BYTES = 1 << 20
_ALIGNMENT = 64


@dataclass
class Call:
    """One call in the engine's terms (loop/driver.hpp). Counts are of the tensors' elements."""

    group: int
    op: str
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()
    count: int = 0
    reduction: str = "none"
    listed: bool = False
    peer: int = -1
    tag: int = 0
    splits: Sequence[int] = ()  # The input's, then the output's.


class _Segment:
    """Hands out its bytes in order, and starts again when all have come back."""

    def __init__(self, file: int, offset: int, size: int) -> None:
        os.ftruncate(file, offset + size)
        self.memory = mmap.mmap(file, size, offset=offset)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.offset, self.size = offset, size
        self.used = self.regions = 0
        wire.segment(offset, size)


class PayloadFile:
    def __init__(self, rank: Rank) -> None:
        self._page = rank.engine.page  # The file's first.
        self._segments: list[_Segment] = []

    @property
    def _file(self) -> int:
        assert self._page.descriptor is not None
        return self._page.descriptor

    def segment_with_room(self, size: int) -> _Segment:
        segment = next((each for each in self._segments if each.used + size <= each.size), None)
        if segment is None:
            last = self._segments[-1] if self._segments else None
            least = max(size, 2 * last.size if last else _FIRST_SEGMENT_BYTES)
            offset = last.offset + last.size if last else mmap.ALLOCATIONGRANULARITY
            segment = _Segment(self._file, offset, 1 << (least - 1).bit_length())
            self._segments.append(segment)
        return segment

    def move_to(self, descriptor: int) -> None:
        """Puts another file in the place of the present one, at the same addresses."""
        move_descriptor(descriptor, self._file)
        for segment in self._segments:
            map_over(segment.address, segment.size, self._file, segment.offset)


class Region:
    """Room for the elements of some tensors, one after another. Use it with the GPUs suspended."""

    def __init__(self, size: int) -> None:
        size = -(-size // _ALIGNMENT) * _ALIGNMENT
        segment = self._segment = current().part(PayloadFile).segment_with_room(size)
        self._address = segment.address + segment.used
        self.offset = segment.offset + segment.used
        segment.used += size
        segment.regions += 1

    def release(self) -> None:
        self._segment.regions -= 1
        if self._segment.regions == 0:
            self._segment.used = 0

    def store(self, tensors: Sequence[Tensor]) -> None:
        address = self._address
        for tensor in tensors:
            flat = tensor if _is_flat(tensor) else tensor.detach().resolve_conj().resolve_neg().contiguous()
            ctypes.memmove(address, flat.data_ptr(), flat.nbytes)
            address += flat.nbytes

    def load(self, tensors: Sequence[Tensor]) -> None:
        """Writes behind autograd's back, as a real collective does."""
        address = self._address
        for tensor in tensors:
            flat = tensor if _is_flat(tensor) else torch.empty(tensor.shape, dtype=tensor.dtype)
            ctypes.memmove(flat.data_ptr(), address, flat.nbytes)
            address += flat.nbytes
            if flat is not tensor:
                with torch.inference_mode():
                    tensor.data.copy_(flat)


def _is_flat(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
