"""Keeps a rank's helper processes in the simulation, which only a fork inherits."""

from __future__ import annotations

import functools
import multiprocessing.context
from typing import Any

from .._base.descriptors import OpenFile, open_descriptors, reopenable
from .._base.events import Function
from .._hooks import loaders
from .._rank import current

_CHOSEN = "_DataLoader__multiprocessing_context"


def _files_being_read() -> list[OpenFile]:
    files = (reopenable(descriptor, path) for descriptor, path in open_descriptors().items())
    return [file for file in files if file and not file.is_written]


def _work_on_own_files(files: list[OpenFile], proceed: Function, *args: Any) -> Any:
    """A spawned worker opens its data again. Forks would share offsets, and garble each other's reads."""
    for file in files:
        file.reopen()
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
