"""A table that all runs of a command share, in a file that only grows (see sandbox/recording.hpp)."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._base.table import Table


class Recording:
    def __init__(self, path: str) -> None:
        self._path = path
        self._table = Table(start=1)  # Past the count of runs.
        self._new_lock()
        os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def _opened(self) -> Iterator[int]:
        with self._lock, open(self._path, "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # A fork may hold the file open.

    def is_first_run(self) -> bool:
        with self._opened() as file:
            return os.pread(file, 1, 0) == b"\1"

    def get(self, *key: object) -> bytes | None:
        with self._opened() as file:
            return self._table.get(file, key)

    def put(self, value: bytes, *key: object) -> None:
        """If the disk is full the value is lost, and a later run asks the network again."""
        with self._opened() as file, suppress(OSError):
            self._table.put(file, key, value)
