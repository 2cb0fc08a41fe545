"""The variables by which a launcher tells a process its place in the job."""

from __future__ import annotations

import os
import re
from collections.abc import Set

from .forking import Birth

_OF_A_LAUNCHER = re.compile(
    r"(LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE)|(ROLE|TORCHELASTIC|OMPI|PMI|PMIX)_.*|MPI_LOCAL.*"
    r"|SLURM_(PROCID|LOCALID|NODEID|NTASKS.*|NPROCS|STEP.*|GTIDS)"
)


def forget_outer_launcher() -> None:
    """A campaign may itself be a task of srun, mpirun or torchrun. Its ranks are not."""
    for name in list(filter(_OF_A_LAUNCHER.fullmatch, os.environ)):
        del os.environ[name]


def variables_for(birth: Birth, required: Set[str]) -> dict[str, str]:
    """Those of torchrun; and those of srun or mpirun, if the script cannot start without one of them."""
    node, nodes = birth.rank // birth.local_size, birth.world_size // birth.local_size
    variables: dict[str, object] = {
        "RANK": birth.rank,
        "WORLD_SIZE": birth.world_size,
        "LOCAL_RANK": birth.local_rank,
        "LOCAL_WORLD_SIZE": birth.local_size,
        "GROUP_RANK": node,
        "GROUP_WORLD_SIZE": nodes,
        "ROLE_NAME": "default",
        "ROLE_RANK": birth.rank,
        "ROLE_WORLD_SIZE": birth.world_size,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": birth.restarts,
        "TORCHELASTIC_MAX_RESTARTS": birth.restarts,
    }
    srun = {
        "SLURM_PROCID": birth.rank,
        "SLURM_LOCALID": birth.local_rank,
        "SLURM_NODEID": node,
        "SLURM_NTASKS": birth.world_size,
        "SLURM_NPROCS": birth.world_size,
        "SLURM_NTASKS_PER_NODE": birth.local_size,
        "SLURM_GPUS_ON_NODE": birth.local_size,
        "SLURM_NNODES": nodes,
        "SLURM_JOB_NUM_NODES": nodes,
        "SLURM_JOB_ID": 1,
        "SLURM_NODELIST": "localhost",
        "SLURM_JOB_NODELIST": "localhost",
        "SLURM_RESTART_COUNT": birth.restarts,
    }
    mpirun = {
        "OMPI_COMM_WORLD_RANK": birth.rank,
        "OMPI_COMM_WORLD_SIZE": birth.world_size,
        "OMPI_COMM_WORLD_LOCAL_RANK": birth.local_rank,
        "OMPI_COMM_WORLD_LOCAL_SIZE": birth.local_size,
    }
    for family in (srun, mpirun):
        if any(_OF_A_LAUNCHER.fullmatch(name) for name in required & family.keys()):
            variables.update(family)
    return {name: str(value) for name, value in variables.items()}
