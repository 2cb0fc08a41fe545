"""Moves what differs between real runs, so that comparing the logs shows which tests follow it.

In each survey the ranks' clocks, free memory and disks are a little apart. "data" also has other seeds and
samples, and "clock" and "host" move those readings further.
"""

from __future__ import annotations

import functools
import math
import numbers
import os
from collections.abc import Sized
from typing import Any

from torch.utils.data import IterableDataset

from ..._base.events import Function
from ..._base.ownership import is_jobs
from ..._hooks import host_readings, seeds
from ..._hooks.clocks import Clocks
from ..._hooks.loaders import NEXT_INDICES
from ..._hooks.registry import calling_frame
from ..._rank import Rank, wire

_SEED_SHIFT = 7919
_SECONDS_APART = 1e-4  # At each reading.
_SHARE_APART = 1e-4


class Survey:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._name = ""
        self._number = 0
        self._drift = 0.0
        self._last_reading: object = None
        self._has_told = False
        host_readings.MEMORY.subscribe(self._read_memory)
        host_readings.DISK.subscribe(self._read_disk)
        for hook in host_readings.GPU_MEMORY:
            hook.subscribe(self._read_gpu)
        for hook in (seeds.SEED["random"], seeds.NUMPY_GENERATOR):
            hook.subscribe(functools.partial(self._seed, 0))
        for hook in (seeds.SEED_INSTANCE, seeds.SEED_TORCH_GENERATOR, seeds.NUMPY_LEGACY):
            hook.subscribe(functools.partial(self._seed, 1))
        NEXT_INDICES.subscribe(self._other_samples)

    def begin(self, name: str) -> None:
        self._name = name
        self._rank.started.subscribe(self._start)
        self._rank.part(Clocks).reading.subscribe(self._read_clock)

    def _start(self, number: int) -> None:
        self._number = number

    def _seed(self, place: int, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self._name == "data":
            args = *args[:place], *map(_shift, args[place : place + 1]), *args[place + 1 :]
            kwargs = {name: part if name == "version" else _shift(part) for name, part in kwargs.items()}
        return proceed(*args, **kwargs)

    def _other_samples(self, proceed: Function, iterator: Any) -> Any:
        """A data set that is read from files in order has no seed."""
        indices, dataset = proceed(iterator), iterator._dataset
        is_indexed = isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
        if self._name != "data" or not is_indexed or type(indices) is not list:
            return indices
        last = len(dataset) - 1
        return [last - index if type(index) is int and 0 <= index <= last else index for index in indices]

    def _apart(self, survey: str) -> float:
        if self._name and not self._has_told and self._rank.may_vary and self._rank.engine.is_rank:
            self._has_told = True
            wire.read_the_host()
        return (self._number + 1) * (1.5 if self._name in (survey, "clock and host") else 1)

    def _read_clock(self, proceed: Function, seconds: float, since_1970: bool, by_user: bool) -> Any:
        caller = calling_frame()
        if self._rank.may_vary and caller is not None and is_jobs(caller.f_code.co_filename):
            last, self._last_reading = self._last_reading, (caller.f_code, caller.f_lineno)
            if last != (caller.f_code, caller.f_lineno - 1):  # Or no work lies between the two.
                self._drift += _SECONDS_APART * self._apart("clock")
        return proceed(seconds + self._drift, since_1970, by_user)

    def _free_of(self, total: int, really_free: int) -> int:
        """Rounded up to an eighth of the total, since what is really free changes from run to run."""
        return int(
            total * math.ceil(8 * really_free / (total or 1)) / 8 * (1 - _SHARE_APART * self._apart("host"))
        )

    def _read_memory(self, proceed: Function) -> Any:
        real = proceed()
        if not self._name:
            return real
        free = self._free_of(real.total, real.available)
        used = real.total - free
        return real._replace(available=free, free=free, used=used, percent=100 * used / real.total)

    def _read_disk(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        real = proceed(*args, **kwargs)
        free = self._free_of(real.f_blocks, real.f_bavail)
        return os.statvfs_result((*real[:3], free, free, *real[5:])) if self._name else real

    def _read_gpu(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        real, share = proceed(*args, **kwargs), 1 - _SHARE_APART * self._apart("host")
        if not self._name:
            return real
        return (int(real[0] * share), real[1]) if isinstance(real, tuple) else int(real * share)


def _shift(seed: Any) -> Any:
    """Equal seeds stay equal."""
    return (int(seed) + _SEED_SHIFT) % 2**32 if isinstance(seed, numbers.Integral) else seed
