"""Moves what differs between real runs, so that comparing the logs shows which tests follow it.

In each survey the ranks' clocks, free memory and disks are a little apart. "data" also has other seeds and
samples, and "clock" and "host" move those readings further.
"""

from __future__ import annotations

import numbers
import os
from collections.abc import Sized
from typing import Any

from torch.utils.data import IterableDataset

from ..._base.events import Function
from ..._hooks import host_readings, seeds
from ..._hooks.clocks import Clocks
from ..._hooks.loaders import NEXT_INDICES
from ..._rank import Rank

_SEED_SHIFT = 7919
_SECONDS_APART = 1e-4  # At each reading.
_SHARE_APART = 1e-4


def _shift(seed: Any) -> Any:
    """Equal seeds stay equal."""
    return (int(seed) + _SEED_SHIFT) % 2**32 if isinstance(seed, numbers.Integral) else seed


def _seed_function(proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
    return proceed(*map(_shift, args[:1]), *args[1:], **{name: _shift(seed) for name, seed in kwargs.items()})


def _seed_method(proceed: Function, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    return proceed(generator, *map(_shift, args[:1]), *args[1:], **kwargs)


def _other_samples(proceed: Function, iterator: Any) -> Any:
    """A data set that is read from files in order has no seed."""
    indices, dataset = proceed(iterator), iterator._dataset
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized) or type(indices) is not list:
        return indices
    last = len(dataset) - 1
    return [last - index if type(index) is int and 0 <= index <= last else index for index in indices]


class Survey:
    def __init__(self, rank: Rank, name: str) -> None:
        self._rank, self._name = rank, name
        self._number = 0
        self._drift = 0.0
        rank.started.subscribe(self._start)
        rank.part(Clocks).reading.subscribe(self._read_clock)
        for hook in host_readings.READINGS:
            hook.subscribe(self._read_host)
        if name == "data":
            for hook in (seeds.SEED["random"], seeds.SEED["numpy"], seeds.NUMPY_GENERATOR):
                hook.subscribe(_seed_function)
            for hook in (seeds.SEED_INSTANCE, seeds.SEED_TORCH_GENERATOR):
                hook.subscribe(_seed_method)
            NEXT_INDICES.subscribe(_other_samples)

    def _start(self, number: int) -> None:
        self._number = number

    def _apart(self, survey: str) -> float:
        return (self._number + 1) * (1.5 if self._name in (survey, "clock and host") else 1)

    def _read_clock(self, proceed: Function, seconds: float, since_1970: bool, by_user: bool) -> Any:
        if self._rank.may_vary:
            self._drift += _SECONDS_APART * self._apart("clock")
        return proceed(seconds + self._drift, since_1970, by_user)

    def _read_host(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        reading, share = proceed(*args, **kwargs), 1 - _SHARE_APART * self._apart("host")
        if isinstance(reading, os.statvfs_result):
            return os.statvfs_result((*reading[:3], *(int(blocks * share) for blocks in reading[3:5]), *reading[5:]))
        if hasattr(reading, "_fields"):
            moved = {name: type(part)(part * share) for name, part in reading._asdict().items() if name != "total"}
            return reading._replace(**moved)
        return (int(reading[0] * share), reading[1]) if isinstance(reading, tuple) else int(reading * share)
