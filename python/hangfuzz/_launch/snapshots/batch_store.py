"""Pickled batches by name, in memory that all ranks of all runs share. Only one of them runs at a time."""

from __future__ import annotations

import os

from ..._base.descriptors import memory_file
from ..._base.table import Table

_MAX_BYTES = 256 << 20


class BatchStore:
    def __init__(self) -> None:
        self._file, self._table = memory_file("hangfuzz-batches"), Table()

    @property
    def is_full(self) -> bool:
        return os.lseek(self._file, 0, os.SEEK_END) > _MAX_BYTES

    def put(self, name: str, pickled: bytes) -> None:
        if not self.is_full:
            self._table.put(self._file, name, pickled)

    def get(self, name: str) -> bytes | None:
        return self._table.get(self._file, name)
