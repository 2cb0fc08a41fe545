"""What a process holds outside its private memory, which a fork would share with it or lose."""

from __future__ import annotations

import ctypes
import fcntl
import os
import posix
import re
import signal
import stat
from collections.abc import Set
from typing import NamedTuple

from ..._base.descriptors import map_over, move_descriptor, open_descriptors, read_text

_MAX_SHARED_BYTES = 1 << 20
_WRITABLE_SHARED = re.compile(r"^(\w+)-(\w+) rw.s \S+ \S+ \S+ *(.*)$", re.MULTILINE)
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
_ONLY_WHEN_OPENED = os.O_CREAT | os.O_EXCL | os.O_TRUNC


class CannotCopy(Exception):
    """No fork of this process would behave as it does."""


class _File(NamedTuple):
    descriptor: int
    path: str
    flags: int
    offset: int


def _files(harmless: Set[object], dropped: Set[int]) -> list[_File]:
    files = []
    for descriptor, path in open_descriptors().items():
        status = os.fstat(descriptor)
        if path in harmless or descriptor in dropped or stat.S_ISCHR(status.st_mode):
            continue
        locked = "lock:" in read_text(f"/proc/self/fdinfo/{descriptor}")
        if not stat.S_ISREG(status.st_mode) or status.st_nlink == 0 or locked or path.startswith("/proc/"):
            raise CannotCopy
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & ~_ONLY_WHEN_OPENED
        files.append(_File(descriptor, path, flags, os.lseek(descriptor, 0, os.SEEK_CUR)))
    written = [file.path for file in files if file.flags & os.O_ACCMODE and not file.flags & os.O_APPEND]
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


def _shared_memory(harmless: Set[object]) -> dict[int, bytes]:
    """By address. It is mostly the locks of `multiprocessing`, which progress bars make."""
    contents = {}
    for address, size, path in _shared_regions():
        if address in harmless or path in harmless:
            continue
        if size > _MAX_SHARED_BYTES or not path.endswith("(deleted)"):
            raise CannotCopy
        contents[address] = ctypes.string_at(address, size)
    return contents


class ForkResources:
    def __init__(self, harmless: Set[object], dropped: Set[int]) -> None:
        """Raises CannotCopy. `harmless` is what `held_now` gave before the script began."""
        if any(signal.getitimer(timer)[0] for timer in _TIMERS):
            raise CannotCopy
        self._files = _files(harmless, dropped)
        self._memory = _shared_memory(harmless)
        self._folder = posix.getcwd()

    def make_own(self) -> None:
        """Call it in a fork, once the run's files are as they were."""
        posix.chdir(self._folder)
        for file in self._files:
            move_descriptor(posix.open(file.path, file.flags), file.descriptor)
            os.lseek(file.descriptor, file.offset, os.SEEK_SET)
        for address, contents in self._memory.items():
            map_over(address, len(contents))
            ctypes.memmove(address, contents, len(contents))
