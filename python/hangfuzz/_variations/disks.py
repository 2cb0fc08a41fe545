"""A disk for each node. sandbox/node_disks.hpp keeps them apart."""

from __future__ import annotations

import os
import posix
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .._base.events import Function
from .._hooks import files
from .._rank import Point, Rank, RankSpec

LOCAL_TEMPORARY = Point(
    "disk.temporary",
    "disk",
    "each node has its own temporary folders, /dev/shm and SLURM_TMPDIR",
    "those are not shared between your nodes",
    shared=True,
)
OTHER_ORDER = Point(
    "disk.order",
    "disk",
    "every other node lists the folders of its own disk in another order",
    "the folder is on a disk of the node's own",
    shared=True,
)
LATE_FILES = Point(
    "disk.late",
    "nfs",
    "a new file shows on the other nodes only after 30 s",
    "the shared folder is on NFS, with its usual caching",
    shared=True,
)


@dataclass
class Layout:
    node: int
    local: list[str]
    temporary: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)  # Though they may be inside those.
    is_late: bool = False


def _is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder + os.sep) for folder in folders)


def _first_missing(path: str) -> str:
    """The path itself, or the first folder on the way to it that the job has yet to make."""
    while not os.path.isdir(parent := os.path.dirname(path)):
        path = parent
    return path


class _Scanned:
    """Stands for what `os.scandir` returns."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Scanned:
        return self

    def close(self, *error: object) -> None:
        """It holds no descriptor."""

    __exit__ = close


class Disks:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._layout = Layout(0, [])
        self._is_reversed: bool | None = False  # None until the rank lists a folder of its node's.
        for hook in files.LISTINGS[:2]:
            hook.subscribe(self._list)

    def lay_out(self, spec: RankSpec) -> Layout:
        """For a job on several nodes. After a restart the sandbox still knows what was chosen."""
        job = self._rank.job
        named = (
            word for argument in job.target.arguments for word in re.findall(r"(?:^|=)(/[^=]+)", argument)
        )
        shared = [os.getcwd(), *(_first_missing(os.path.realpath(path)) for path in named)]
        usual = tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm", os.environ.get("SLURM_TMPDIR", "/tmp")
        temporary = sorted({os.path.realpath(folder) for folder in usual} - set(shared))
        self._layout = Layout(spec.node, [*map(os.path.realpath, job.local_disks)], temporary, shared)
        self._is_reversed = None
        is_first = spec.restarts == 0
        is_apart = is_first and self._rank.happens(LOCAL_TEMPORARY)
        is_late = is_first and self._rank.happens(LATE_FILES)
        return Layout(spec.node, self._layout.local, temporary if is_apart else [], shared, is_late)

    def _is_on_own_disk(self, folder: object) -> bool:
        if not isinstance(folder, (str, os.PathLike)):
            return False
        path, layout = os.path.abspath(folder), self._layout
        return _is_within(path, layout.local) or (
            _is_within(path, layout.temporary)
            and not _is_within(path, layout.shared)
            and not any(files.is_the_users(os.path.join(path, name)) for name in posix.listdir(path))
        )

    def _list(self, proceed: Function, path: Any = ".") -> Any:
        listed = proceed(path)
        if self._is_reversed is False or not self._is_on_own_disk(path):
            return listed
        if self._is_reversed is None and self._rank.may_vary:
            self._is_reversed = self._rank.happens(OTHER_ORDER) and self._layout.node % 2 == 1
        if not self._is_reversed:
            return listed
        return listed[::-1] if isinstance(listed, list) else _Scanned([*listed][::-1])
