"""Pickled batches by name, in memory that all ranks of all runs share. Only one of them runs at a time."""

from __future__ import annotations

import hashlib
import os
import struct

from ..._base.descriptors import memory_file

_MAX_BYTES = 256 << 20
_HEAD = struct.Struct("=16sQ")  # A digest of the name, and the size.


def _key(name: str) -> bytes:
    return hashlib.blake2b(name.encode(), digest_size=16).digest()


class BatchStore:
    def __init__(self) -> None:
        self._file = memory_file("hangfuzz-batches")
        self._places: dict[bytes, tuple[int, int]] = {}  # Size and offset.
        self._end = 0

    def _catch_up(self) -> None:
        while any(head := os.pread(self._file, _HEAD.size, self._end)):
            key, size = _HEAD.unpack(head)
            self._places[key] = size, self._end + _HEAD.size
            self._end += _HEAD.size + size

    @property
    def is_full(self) -> bool:
        return os.lseek(self._file, 0, os.SEEK_END) > _MAX_BYTES

    def put(self, name: str, pickled: bytes) -> None:
        self._catch_up()
        if _key(name) not in self._places and not self.is_full:
            # The head comes last, so that a rank that is killed meanwhile leaves no half of a batch.
            os.pwrite(self._file, pickled, self._end + _HEAD.size)
            os.pwrite(self._file, _HEAD.pack(_key(name), len(pickled)), self._end)

    def get(self, name: str) -> bytes | None:
        self._catch_up()
        place = self._places.get(_key(name))
        return place and os.pread(self._file, *place)
