"""Shared memory through which the values of calls travel to the engine and back."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Sequence

import torch
from torch import Tensor

from . import belongings, engine, transcript
from .status_page import page

_FIRST_SEGMENT_BYTES = 1 << 20
_ALIGNMENT = 64


class _Segment:
    """Hands out its bytes in order, and starts again when all have come back."""

    def __init__(self, offset: int, size: int) -> None:
        os.ftruncate(_file, offset + size)
        self.memory = mmap.mmap(_file, size, offset=offset)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.offset, self.size = offset, size
        self.used = self.regions = 0
        engine.tell("segment", offset, size)


_file = -1
_segments: list[_Segment] = []


def start(descriptor: int) -> None:
    global _file
    _file = page.descriptor = descriptor


def move_to(descriptor: int) -> None:
    """Puts an empty file in the place of the present one, at the same addresses."""
    belongings.move_descriptor(descriptor, _file)
    for segment in _segments:
        os.ftruncate(_file, segment.offset + segment.size)
        belongings.map_over(segment.address, segment.size, _file, segment.offset)


class Region:
    """Room for the elements of some tensors, one after another. Use it with the GPUs suspended."""

    def __init__(self, size: int) -> None:
        size = -(-size // _ALIGNMENT) * _ALIGNMENT
        segment = next((segment for segment in _segments if segment.used + size <= segment.size), None)
        if segment is None:
            last = _segments[-1] if _segments else None
            least = max(size, 2 * last.size if last else _FIRST_SEGMENT_BYTES)
            offset = last.offset + last.size if last else mmap.ALLOCATIONGRANULARITY
            segment = _Segment(offset, 1 << (least - 1).bit_length())
            _segments.append(segment)
        self._segment = segment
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
        if transcript.current is not None:
            transcript.current.stored(self._address, address - self._address)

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
        if transcript.current is not None:
            transcript.current.loaded(self._address, address - self._address)


def _is_flat(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
