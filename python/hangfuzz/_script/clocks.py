"""Routes Python's clocks through one function, so that a rank can be shown another time."""

from __future__ import annotations

import asyncio.base_events
import concurrent.futures._base
import ctypes
import datetime
import gc
import multiprocessing.connection
import multiprocessing.managers
import multiprocessing.queues
import subprocess
import time
import types
from collections.abc import Callable
from typing import Any

from .built_ins import replace_built_in
from .ownership import called_by_user

real = types.SimpleNamespace(**vars(time))

# Takes a clock's real reading, whether it counts from 1970, and whether the user's own code asks.
Reading = Callable[[float, bool, bool], float]
_reading: Reading | None = None

# Their timeouts are for real waits on other processes.
_NEED_REAL_TIME = (
    asyncio.base_events,
    concurrent.futures._base,
    multiprocessing.connection,
    multiprocessing.managers,
    multiprocessing.queues,
    subprocess,
)


def show(reading: Reading | None) -> None:
    global _reading
    _reading = reading


def _clock(name: str, since_1970: bool) -> None:
    original = getattr(real, name)

    def seconds() -> float:
        return original() if _reading is None else _reading(original(), since_1970, called_by_user())

    replace_built_in(time, name, seconds)
    replace_built_in(time, name + "_ns", lambda: int(seconds() * 1e9))


def _calendar(name: str) -> None:
    original = getattr(real, name)
    replace_built_in(time, name, lambda seconds=None: original(time.time() if seconds is None else seconds))


def _now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> Any:
    seconds = real.time() if _reading is None else _reading(real.time(), True, called_by_user())
    moment = cls.fromtimestamp(seconds, tz)
    # A reading may be a subclass of float that follows what is done with it.
    return seconds.as_datetime(moment) if hasattr(seconds, "as_datetime") else moment


def install() -> None:
    """Changes nothing until `show` is called. Call it before importing libraries."""
    for module in _NEED_REAL_TIME:
        vars(module)["time"] = real
    _clock("time", since_1970=True)
    _clock("monotonic", since_1970=False)
    _clock("perf_counter", since_1970=False)
    for name in ("localtime", "gmtime", "ctime"):
        _calendar(name)
    replace_built_in(
        time, "strftime", lambda form, moment=None: real.strftime(form, moment or time.localtime())
    )
    # A subclass in its place would fail isinstance checks and change pickles.
    gc.get_referents(vars(datetime.datetime))[0]["now"] = classmethod(_now)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))
