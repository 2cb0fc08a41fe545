"""A write, copy or read that fails on one rank, where the job catches that or cleans up after it."""

from __future__ import annotations

import errno
import os
from typing import Any

from .._base.events import Function
from .._base.failures import injected
from .._hooks.files import FileUse, FileUses
from .._hooks.loaders import Loaders
from .._rank import Point, Rank
from .._source.try_blocks import point_if_handled

FAILED_WRITE = Point("file.write", "io", "rank {rank} cannot write this file, at attempt {occurrence}")
FAILED_READ = Point("file.read", "io", "rank {rank} cannot read this file, at attempt {occurrence}")


def _error_of(use: FileUse) -> Exception:
    if use.is_native:
        return RuntimeError("PytorchStreamWriter failed writing file (injected by hangfuzz)")
    number = errno.ENOSPC if use.writes else errno.EIO
    return OSError(number, f"{os.strerror(number)} (injected by hangfuzz)", use.path)


class FileErrors:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._loaders = rank, rank.part(Loaders)
        rank.part(FileUses).use.subscribe(self._use)

    def _use(self, proceed: Function, use: FileUse, act: Function) -> Any:
        # A sample that cannot be read has a kind of its own.
        if self._loaders.fetching is None and (use.writes or os.access(use.path, os.R_OK)):
            error = _error_of(use)
            point = point_if_handled(FAILED_WRITE if use.writes else FAILED_READ, type(error))
            if point and self._rank.happens(point):
                raise injected(error)
        return proceed(use, act)
