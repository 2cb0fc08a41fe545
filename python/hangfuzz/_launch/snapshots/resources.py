"""What a process holds outside its private memory, which a fork would share with it or lose."""

from __future__ import annotations

import ctypes
import os
import posix
import re
import signal
import stat
from collections.abc import Set
from typing import NamedTuple

from ..._base.descriptors import (
    OpenFile,
    map_over,
    memory_file,
    move_descriptor,
    open_descriptors,
    read_text,
    reopenable,
)

_MAX_SHARED_BYTES = 1 << 20
_WRITABLE_SHARED = re.compile(r"^(\w+)-(\w+) rw.s \S+ \S+ \S+ *(.*)$", re.MULTILINE)
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)


class CannotCopy(Exception):
    """No fork of this process would behave as it does."""


def _files(descriptors: dict[int, str]) -> list[OpenFile]:
    files = []
    for descriptor, path in descriptors.items():
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):
            continue
        file = reopenable(descriptor, path)
        if file is None or "lock:" in read_text(f"/proc/self/fdinfo/{descriptor}"):
            raise CannotCopy
        files.append(file)
    written = [file.path for file in files if file.is_written and not file.flags & os.O_APPEND]
    if len(set(written)) < len(written):  # They may share an offset.
        raise CannotCopy
    return files


def _shared_regions() -> list[tuple[int, int, str]]:
    """The address, size and file of each."""
    regions = _WRITABLE_SHARED.findall(read_text("/proc/self/maps"))
    return [(int(first, 16), int(last, 16) - int(first, 16), path) for first, last, path in regions]


def drop_descriptor(descriptor: int) -> None:
    """Its number stays taken, since some object still has it."""
    move_descriptor(posix.open(os.devnull, os.O_RDWR), descriptor)


def held_now() -> set[object]:
    """The open files, by their names in /proc, and the shared memory, by its address."""
    return {*open_descriptors().values(), *(address for address, _, _ in _shared_regions())}


class _Memory(NamedTuple):
    address: int
    contents: bytes
    descriptor: int | None  # By which torch would pass it to another process.


def _shared_memory(harmless: Set[object], descriptors: dict[int, str]) -> list[_Memory]:
    """It is mostly the locks of `multiprocessing`, and small tensors that a data set shares with workers."""
    memory, by_path = [], {path: descriptor for descriptor, path in descriptors.items()}
    for address, size, path in _shared_regions():
        if address in harmless or path in harmless:
            continue
        if size > _MAX_SHARED_BYTES or not path.endswith("(deleted)"):
            raise CannotCopy
        memory.append(_Memory(address, ctypes.string_at(address, size), by_path.get(path)))
    return memory


class ForkResources:
    def __init__(self, harmless: Set[object], dropped: Set[int]) -> None:
        """Raises CannotCopy. `harmless` is what `held_now` gave before the script began."""
        if any(signal.getitimer(timer)[0] for timer in _TIMERS):
            raise CannotCopy
        held = {
            at: path for at, path in open_descriptors().items() if path not in harmless and at not in dropped
        }
        self._memory = _shared_memory(harmless, held)
        of_memory = {part.descriptor for part in self._memory}
        self._files = _files({at: path for at, path in held.items() if at not in of_memory})
        self._folder = posix.getcwd()

    def make_own(self) -> None:
        """Call it in a fork, once the run's files are as they were."""
        posix.chdir(self._folder)
        for file in self._files:
            file.reopen()
        for address, contents, descriptor in self._memory:
            if descriptor is not None:
                size = os.fstat(descriptor).st_size
                move_descriptor(memory_file(f"shared-{address:x}"), descriptor)
                os.ftruncate(descriptor, size)
            map_over(address, len(contents), -1 if descriptor is None else descriptor)
            ctypes.memmove(address, contents, len(contents))
