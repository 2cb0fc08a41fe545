"""Puts a saved case's choices, and its cuts, on a real rank."""

from __future__ import annotations

import itertools
import os
import threading
from collections import Counter
from typing import Any, NoReturn

import torch.distributed as dist

from ..._base.processes import flush_output
from ..._hooks.clocks import real
from ..._rank import Driver, Point
from ..._rank.sites import Site
from . import watchdog
from .job_folder import JobFolder

_PAUSE = 1.0  # As in loop/points.cpp.
_LOOK_EVERY = 0.02
_LONGEST_GATHERING = 5.0


class ReplayDriver(Driver):
    def __init__(self, job: JobFolder, rank: int) -> None:
        self._job, self._rank, self._process = job, rank, os.getpid()
        self.world_size = job.ranks
        self._visits: Counter[str] = Counter()

    @property
    def calls(self) -> int:  # type: ignore[override]
        world: Any = dist.group.WORLD
        return 0 if world is None else int(world._get_sequence_number_for_group())

    def _chosen(self, point: str) -> float | None:
        self._visits[point] += 1
        return self._job.choice(point, self._rank, self._visits[point] - 1)

    def is_active(self) -> bool:
        return os.getpid() == self._process and threading.current_thread() is threading.main_thread()

    def choose(self, point: Point, real: Any, low: Any, high: Any, contents: object) -> Any:
        value = self._chosen(point.name)
        return real if value is None else type(real)(min(max(value, low), high))

    def race(self, polling: bool) -> None:
        if not polling and self._chosen("schedule.pause"):
            real.sleep(_PAUSE)

    def first(self, key: str, value: str) -> str:
        return self._job.settle(key, value)

    def gather(self, key: str, value: str) -> list[str]:
        """A rank that comes too late for one round is in the next."""
        job, own = self._job, f"{self._rank} {value}"
        rounds = (f"round {number} of {key}" for number in itertools.count())
        while True:
            name = next(name for name in rounds if job.settled(name) is None)
            job.settle(f"{name} {self._rank}", own)
            present, deadline = [own], real.monotonic() + min(_LONGEST_GATHERING, job.timeout / 2)
            while len(present) < job.ranks and real.monotonic() < deadline and job.settled(name) is None:
                real.sleep(_LOOK_EVERY)
                present = list(filter(None, (job.settled(f"{name} {rank}") for rank in range(job.ranks))))
            members = job.settle(name, "\n".join(present)).split("\n")
            if own in members:
                return [member.partition(" ")[2] for member in members]

    def note_shortened(self, what: str) -> None:
        self._job.note_cut(what)

    def unsupported(self, cause: str, site: Site | None = None) -> NoReturn:
        self._job.note_ending(self._rank, "unsupported", "", 0, cause)
        os._exit(1)

    def cut(self, what: str) -> None:
        """It stays until the others have gone, since they would take its closed connections for a crash."""
        self._job.note_cut(what)
        (self._job.folder / "stopped").touch()
        watchdog.dump(self._job, self._rank)
        flush_output()
        self._job.note_leaving(self._rank)
        while not self._job.have_all_left():
            real.sleep(_LOOK_EVERY)
        os._exit(0)
