"""Values by key in a file that only grows, for processes that take turns at it."""

from __future__ import annotations

import hashlib
import os
import struct

_HEADER = struct.Struct("=16sQ")  # A key's digest, and the size of the value that follows.


def _digest(key: object) -> bytes:
    return hashlib.blake2b(repr(key).encode(), digest_size=16).digest()


class Table:
    """This process's index of the file from `start` on. The first value that is put under a key stays."""

    def __init__(self, start: int = 0) -> None:
        self._places: dict[bytes, tuple[int, int]] = {}  # Size and offset.
        self._end = start

    def _catch_up(self, file: int) -> None:
        length = os.lseek(file, 0, os.SEEK_END)
        while (start := self._end + _HEADER.size) <= length:
            digest, size = _HEADER.unpack(os.pread(file, _HEADER.size, self._end))
            if start + size > length:  # Its writer was killed.
                break
            self._places[digest], self._end = (size, start), start + size

    def get(self, file: int, key: object) -> bytes | None:
        self._catch_up(file)
        place = self._places.get(_digest(key))
        return place and os.pread(file, *place)

    def put(self, file: int, key: object, value: bytes) -> None:
        self._catch_up(file)
        if _digest(key) not in self._places:
            os.ftruncate(file, self._end)
            os.pwritev(file, [_HEADER.pack(_digest(key), len(value)), value], self._end)
