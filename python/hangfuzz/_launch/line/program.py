"""A Python process that a launch line has started."""

from __future__ import annotations

import os
from dataclasses import dataclass

NODES_AND_SIZE = "HANGFUZZ_NODES_AND_SIZE"  # What the line asks of a launcher that starts fewer.

_RANKS = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
_LOCAL_RANKS = ("LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID")
_WORLD_SIZES = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_NODES = ("CROSS_SIZE", "SLURM_STEP_NUM_NODES")


@dataclass
class Program:
    python: str
    words: list[str]  # A script and its arguments, or "-m" or "-c" first.
    folder: str
    environment: dict[str, str]
    is_the_line: bool  # Its process is the one that the line's first word names.
    # Once it has shown itself to be the job: what it told init_process_group, or -1.
    told_rank: int = -1
    told_size: int = -1

    def _number(self, names: tuple[str, ...], default: int) -> int:
        values = (self.environment.get(name, "") for name in names)
        return next((int(value) for value in values if value.isdecimal()), default)

    @property
    def is_surely_a_rank(self) -> bool:
        """Launchers give each rank both. RANK alone is also used for the number of a node."""
        return self.environment.keys() >= {"LOCAL_RANK", "WORLD_SIZE"} and self.words[0] != "-c"

    @property
    def is_of_another_launcher(self) -> bool:
        """Where srun starts one on each node, the first node's is enough."""
        names = self.environment
        has_launcher = "TORCHELASTIC_RUN_ID" in names and names.get("SLURM_NTASKS_PER_NODE") == "1"
        return has_launcher and names.get("SLURM_NODEID", "0") != "0"

    @property
    def script(self) -> str:
        return self.words[1] if self.words[0] == "-m" else os.path.basename(self.words[0])

    @property
    def rank(self) -> int:
        return self.told_rank if self.told_rank >= 0 else self._number(_RANKS, self._number(_LOCAL_RANKS, 0))

    @property
    def local_rank(self) -> int:
        return self._number(_LOCAL_RANKS, self.rank)

    @property
    def is_numbered(self) -> bool:
        """Whether the line has told it its place among several."""
        return self.is_surely_a_rank or (self._number(_RANKS, -1) >= 0 and self.size[0] > 1)

    @property
    def size(self) -> tuple[int, int]:
        """The job's ranks, or 0 if the line does not say, and its nodes."""
        if asked := self.environment.get(NODES_AND_SIZE):
            nodes, per_node = map(int, asked.split())
            return nodes * per_node, nodes
        ranks, nodes = self._number(_WORLD_SIZES, max(self.told_size, 0)), self._number(_NODES, 1)
        return ranks, nodes if ranks and ranks % nodes == 0 else 1
