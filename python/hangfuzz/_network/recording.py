"""A table that all runs of a command share, in a file that only grows (see sandbox/recording.hpp)."""

from __future__ import annotations

import fcntl
import hashlib
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_HEADER = struct.Struct("=16sQ")  # A key's digest, and the size of the value that follows.


class Recording:
    """The first value that is put under a key stays."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._places: dict[bytes, tuple[int, int]] = {}
        self._indexed = 1  # Past the count of runs.
        self._new_lock()
        os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def _opened(self) -> Iterator[int]:
        with self._lock, open(self._path, "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            while self._indexed + _HEADER.size <= size:
                digest, length = _HEADER.unpack(os.pread(file.fileno(), _HEADER.size, self._indexed))
                start = self._indexed + _HEADER.size
                if start + length > size:  # Its writer was killed.
                    break
                self._places[digest], self._indexed = (start, length), start + length
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # A fork may hold the file open.

    def is_first_run(self) -> bool:
        with self._opened() as file:
            return os.pread(file, 1, 0) == b"\1"

    def get(self, *key: object) -> bytes | None:
        with self._opened() as file:
            place = self._places.get(_digest(key))
            return None if place is None else os.pread(file, place[1], place[0])

    def put(self, value: bytes, *key: object) -> None:
        """If the disk is full the value is lost, and a later run asks the network again."""
        with self._opened() as file:
            if _digest(key) not in self._places:
                os.ftruncate(file, self._indexed)
                try:
                    os.pwritev(file, [_HEADER.pack(_digest(key), len(value)), value], self._indexed)
                except OSError:
                    return


def _digest(key: object) -> bytes:
    return hashlib.blake2b(repr(key).encode(), digest_size=16).digest()
