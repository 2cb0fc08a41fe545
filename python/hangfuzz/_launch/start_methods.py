"""Keeps a rank's helper processes in the simulation, which only a fork inherits."""

from __future__ import annotations

import fcntl
import functools
import multiprocessing.context
import os
import posix
import stat
from typing import Any

from .._base.descriptors import move_descriptor, open_descriptors
from .._base.events import Function
from .._hooks import loaders
from .._rank import current

_CHOSEN = "_DataLoader__multiprocessing_context"


def _files_being_read() -> dict[int, tuple[str, int]]:
    """The path and the offset of each, by its descriptor."""
    return {
        descriptor: (path, os.lseek(descriptor, 0, os.SEEK_CUR))
        for descriptor, path in open_descriptors().items()
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode)
        and status.st_nlink > 0
        and not path.startswith("/proc/")
        and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    }


def _work_on_own_files(files: dict[int, tuple[str, int]], proceed: Function, *args: Any) -> Any:
    """A spawned worker opens its data again. Forks would share offsets, and garble each other's reads."""
    for descriptor, (path, offset) in files.items():
        move_descriptor(posix.open(path, os.O_RDONLY), descriptor)
        os.lseek(descriptor, offset, os.SEEK_SET)
    return proceed(*args)


def _start_workers(proceed: Function, loader: Any) -> Any:
    chosen = vars(loader).get(_CHOSEN)
    method = (chosen or multiprocessing).get_start_method() if loader.num_workers else "fork"
    if method == "fork":
        return proceed(loader)
    current().driver.note(
        f"loader workers were forked, where the job asks for '{method}': they got the rank's state, "
        "and their data set was not pickled"
    )
    vars(loader)[_CHOSEN] = multiprocessing.get_context("fork")
    try:
        with loaders.WORKER_LOOP.subscribed(functools.partial(_work_on_own_files, _files_being_read())):
            return proceed(loader)
    finally:
        vars(loader)[_CHOSEN] = chosen


def install() -> None:
    """Any other process for which the job names a method is started so, since it may need a fresh Python."""
    # The default is forkserver since Python 3.14. Unlike set_start_method, this lets the job choose.
    default: Any = multiprocessing.context._default_context
    default._default_context = multiprocessing.get_context("fork")
    loaders.MAKE_ITERATOR.subscribe(_start_workers)
