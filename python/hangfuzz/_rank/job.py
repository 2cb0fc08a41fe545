"""What a job is run with, and what each of its processes is to be."""

from __future__ import annotations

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
    step_time: float | None = None
    steps: int | None = None
    short_epochs: int | None = None
    shape_only: int | None = None  # Elements.
    shrink_model: bool = False


@dataclass(frozen=True)
class RankSpec:
    """What a forked process is to be."""

    is_launcher: bool
    rank: int
    world_size: int
    local_rank: int
    local_size: int
    may_snapshot: bool
    may_restart: bool
    restarted_at: float  # On the clock; 0 before a restart.
    instrumenting: tuple[str, ...]  # The planned points that change the job's code.
    socket: int
    payloads: int
    log: int

    @property
    def node(self) -> int:
        return self.rank // self.local_size

    @property
    def nodes(self) -> int:
        return self.world_size // self.local_size

    @property
    def restarts(self) -> int:
        return int(self.restarted_at > 0)
