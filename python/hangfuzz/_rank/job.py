"""What a job is run with, and what each of its processes is to be."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from .._base.target import Target


@dataclass(frozen=True)
class Job:
    target: Target = Target("")
    file: str = ""
    gpus: int = 0  # On each node of the first run; 0 under Gloo.
    is_probe: bool = False  # All that is wanted is how many ranks the script starts itself.
    allow_network: bool = False
    forks_often: bool = False
    is_searched: bool = False
    local_disks: tuple[str, ...] = ()
    step_time: float | None = None
    steps: int | None = None
    short_epochs: int | None = None
    short_batches: int | None = None
    short_loops: int | None = None
    whole_inner_loops: bool = False
    shape_only: int | None = None  # Elements.
    shrink_model: bool = False
    allowance: float | None = None  # Seconds of counted work for a plain run's ranks together.
    may_grow: bool = False  # It has fewer ranks than its launch line, and may be given more.


class Trial(enum.Enum):
    """As in script/processes.hpp."""

    NONE = "0"
    ALONE = "1"
    AS_RANK = "2"


@dataclass(frozen=True)
class RankSpec:
    """What a forked process is to be."""

    is_launcher: bool
    rank: int
    world_size: int
    local_rank: int
    local_size: int
    may_snapshot: bool = False
    may_restart: bool = False
    restarted_at: float = 0  # On the clock; 0 before a restart.
    planned: tuple[str, ...] = ()  # The points that the run varies.
    socket: int = -1
    payloads: int = -1
    log: int = -1
    trial: Trial = Trial.NONE

    @property
    def node(self) -> int:
        return self.rank // self.local_size

    @property
    def nodes(self) -> int:
        return self.world_size // self.local_size

    @property
    def restarts(self) -> int:
        return int(self.restarted_at > 0)
