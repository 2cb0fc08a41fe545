"""Open files and shared memory. It goes to `posix`, since the functions of `os` are hooked."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import posix
import stat
from typing import NamedTuple

_MAP_FIXED = 0x10
_MFD_CLOEXEC = 1
_ONLY_WHEN_OPENED = os.O_CREAT | os.O_EXCL | os.O_TRUNC

_libc = ctypes.CDLL(None, use_errno=True)
_mmap = _libc.mmap
_mmap.restype = ctypes.c_void_p
_mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)


def read_text(path: str) -> str:
    file = posix.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: posix.read(file, 1 << 16), b"")).decode(errors="replace")
    finally:
        posix.close(file)


def memory_file(name: str) -> int:
    """As os.memfd_create, which a Python that was built for an old libc lacks. Conda's is one."""
    file: int = _libc.memfd_create(name.encode(), _MFD_CLOEXEC)
    if file < 0:
        raise OSError(ctypes.get_errno(), "cannot make a file in memory")
    return file


def map_over(address: int, size: int, file: int = -1, offset: int = 0) -> None:
    """Puts shared memory in the place of what is at an address: a file's, or else new memory."""
    flags = mmap.MAP_SHARED | _MAP_FIXED | (mmap.MAP_ANONYMOUS if file < 0 else 0)
    if _mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, file, offset) != address:
        raise OSError(ctypes.get_errno(), "cannot map shared memory")


def move_descriptor(source: int, target: int) -> None:
    os.dup2(source, target, os.get_inheritable(target))
    os.close(source)


def open_descriptors() -> dict[int, str]:
    """What each one leads to."""
    targets = {}
    for name in posix.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):  # The listing's own.
            targets[int(name)] = posix.readlink(f"/proc/self/fd/{name}")
    return targets


class OpenFile(NamedTuple):
    descriptor: int
    path: str
    flags: int
    offset: int

    @property
    def is_written(self) -> bool:
        return bool(self.flags & os.O_ACCMODE)

    def reopen(self) -> None:
        """Gives a fork an offset of its own."""
        move_descriptor(posix.open(self.path, self.flags), self.descriptor)
        os.lseek(self.descriptor, self.offset, os.SEEK_SET)


def reopenable(descriptor: int, path: str) -> OpenFile | None:
    """None unless the path still leads to the same plain file."""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink == 0 or path.startswith("/proc/"):
        return None
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & ~_ONLY_WHEN_OPENED
    return OpenFile(descriptor, path, flags, os.lseek(descriptor, 0, os.SEEK_CUR))
