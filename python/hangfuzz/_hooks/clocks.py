"""Routes Python's clocks through one chain, so that a rank can be shown another time."""

from __future__ import annotations

import datetime
import functools
import time
import types
from typing import Any

from .._base.events import Chain, Function
from .._rank import Rank
from .registry import Hook, called_by_user

real = types.SimpleNamespace(**vars(time))

_PURPOSE = "virtual time"
_CLOCKS = {
    name: (Hook(f"time:{name}", _PURPOSE), Hook(f"time:{name}_ns", _PURPOSE))
    for name in ("time", "monotonic", "perf_counter")
}
_CALENDARS = [Hook(f"time:{name}", _PURPOSE) for name in ("localtime", "gmtime", "ctime")]
_FORMAT = Hook("time:strftime", _PURPOSE)
_NOW = Hook("datetime:datetime.now", _PURPOSE)
# Their timeouts are for real waits on other processes.
_NEED_REAL_TIME = [
    Hook(f"{module}:time", "real waits on other processes")
    for module in """asyncio.base_events concurrent.futures._base multiprocessing.connection
    multiprocessing.managers multiprocessing.queues subprocess""".split()
]
JOB_BEGINS = 1_750_000_000.0  # Fixed, since scripts seed generators and name files by the time.
SLEEP = Hook("time:sleep", _PURPOSE)


class Clocks:
    """Make it before importing libraries, which keep the functions that they find."""

    def __init__(self, rank: Rank) -> None:
        # Takes a clock's reading, whether it counts from 1970, and whether the user's own code asks.
        self.reading = Chain(lambda seconds, since_1970, by_user: seconds)
        for hook in _NEED_REAL_TIME:
            hook.replace(real)
        for name, (in_seconds, in_nanoseconds) in _CLOCKS.items():
            in_seconds.subscribe(functools.partial(self._seconds, name == "time"))
            in_nanoseconds.subscribe(functools.partial(self._nanoseconds, name == "time"))
        for hook in _CALENDARS:
            hook.subscribe(lambda proceed, seconds=None: proceed(time.time() if seconds is None else seconds))
        _FORMAT.subscribe(lambda proceed, form, moment=None: proceed(form, moment or time.localtime()))
        _NOW.subscribe(self._now)

    def _seconds(self, since_1970: bool, proceed: Function) -> Any:
        return self.reading.call(proceed(), since_1970, called_by_user())

    def _nanoseconds(self, since_1970: bool, proceed: Function) -> int:
        return int(self.reading.call(proceed() / 1e9, since_1970, False) * 1e9)

    def _now(self, proceed: Function, cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> Any:
        seconds = self.reading.call(real.time(), True, called_by_user())
        moment = cls.fromtimestamp(seconds, tz)
        # A reading may be a subclass of float that follows what is done with it.
        return seconds.as_datetime(moment) if hasattr(seconds, "as_datetime") else moment
