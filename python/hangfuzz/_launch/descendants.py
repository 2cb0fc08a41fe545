"""Finds the processes below this one, so that none is left behind however the engine ends."""

from __future__ import annotations

import contextlib
import os
import posix
import signal
from collections.abc import Set
from pathlib import Path

from .._base.descriptors import read_text
from .._base.processes import has_children

_lists_of_children: dict[int, int] = {}  # By process.


def end_all(spared: Set[int] = frozenset()) -> None:
    """Kills and reaps this process's children, and the orphans that they leave to it."""
    while left := children() - spared:
        for child in left:
            os.kill(child, signal.SIGKILL)
        for child in left:
            os.waitpid(child, 0)


def children() -> set[int]:
    """The list is kept open, since no file can be opened once the sandbox has gone with the engine."""
    me = os.getpid()
    with contextlib.suppress(OSError):  # Not every kernel has this file.
        if me not in _lists_of_children:
            _lists_of_children[me] = os.open(f"/proc/{me}/task/{me}/children", os.O_RDONLY)
        file = _lists_of_children[me]
        os.lseek(file, 0, os.SEEK_SET)
        return set(map(int, b"".join(iter(lambda: os.read(file, 1 << 16), b"")).split()))
    found = set()
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == me:
                found.add(int(status.parent.name))
    return found


def close_lists() -> None:
    """For a fork, which has inherited its parent's."""
    while _lists_of_children:
        os.close(_lists_of_children.popitem()[1])


def children_of_all_threads() -> set[int]:
    """It leaves no file open, which a snapshot would have to copy."""
    tasks = posix.listdir("/proc/self/task") if has_children() else ()
    return {int(child) for task in tasks for child in read_text(f"/proc/self/task/{task}/children").split()}
