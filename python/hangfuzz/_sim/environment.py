"""The variables by which a launcher tells a process its place in the job."""

from __future__ import annotations

import os
import re

from .._script.sources import Survey
from .forking import Birth

_OF_A_LAUNCHER = re.compile(
    r"(LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE)|ROLE_(NAME|RANK|WORLD_SIZE)|MPI_LOCAL.*"
    r"|(TORCHELASTIC|SLURMD?|OMPI|PRTE|PMI|PMIX|MV2_COMM)_.*"
)
# A script may keep its data there.
_FOLDERS = frozenset({"SLURM_TMPDIR", "SLURM_SUBMIT_DIR"})
_GIVES_A_RANK = re.compile(r".*(RANK|RANKID|PROCID|LOCALID)")

_forgotten: dict[str, str] = {}


def forget_outer_launcher() -> None:
    """A campaign may itself be a task of srun, mpirun or torchrun. Its ranks are not."""
    for name in set(filter(_OF_A_LAUNCHER.fullmatch, os.environ)) - _FOLDERS:
        _forgotten[name] = os.environ.pop(name)


def recall(survey: Survey) -> None:
    """Gives back what the script cannot start without, such as the task number that picks its settings."""
    for name in survey.variables_required & _forgotten.keys():
        if name.startswith("SLURM_") and not _GIVES_A_RANK.fullmatch(name):
            os.environ[name] = _forgotten[name]


def _of_torchrun(birth: Birth) -> dict[str, object]:
    return {
        "RANK": birth.rank,
        "WORLD_SIZE": birth.world_size,
        "LOCAL_RANK": birth.local_rank,
        "LOCAL_WORLD_SIZE": birth.local_size,
        "GROUP_RANK": birth.node,
        "GROUP_WORLD_SIZE": birth.nodes,
        "ROLE_NAME": "default",
        "ROLE_RANK": birth.rank,
        "ROLE_WORLD_SIZE": birth.world_size,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": birth.restarts,
        "TORCHELASTIC_MAX_RESTARTS": birth.restarts,
    }


def _of_srun(birth: Birth) -> dict[str, object]:
    return {
        "SLURM_PROCID": birth.rank,
        "SLURM_LOCALID": birth.local_rank,
        "SLURM_NODEID": birth.node,
        "SLURM_NTASKS": birth.world_size,
        "SLURM_NPROCS": birth.world_size,
        "SLURM_STEP_NUM_TASKS": birth.world_size,
        "SLURM_NTASKS_PER_NODE": birth.local_size,
        "SLURM_GPUS_ON_NODE": birth.local_size,
        "SLURM_CPUS_PER_TASK": 1,
        "SLURM_NNODES": birth.nodes,
        "SLURM_JOB_NUM_NODES": birth.nodes,
        "SLURM_JOB_ID": 1,
        "SLURM_JOBID": 1,
        "SLURM_JOB_NAME": "hangfuzz",
        "SLURM_NODELIST": "localhost",
        "SLURM_JOB_NODELIST": "localhost",
        "SLURM_STEP_NODELIST": "localhost",
        "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1",
        "SLURM_RESTART_COUNT": birth.restarts,
    }


def _of_open_mpi(birth: Birth) -> dict[str, object]:
    return {
        "OMPI_COMM_WORLD_RANK": birth.rank,
        "OMPI_COMM_WORLD_SIZE": birth.world_size,
        "OMPI_COMM_WORLD_LOCAL_RANK": birth.local_rank,
        "OMPI_COMM_WORLD_LOCAL_SIZE": birth.local_size,
    }


def _of_mpich(birth: Birth) -> dict[str, object]:
    return {
        "PMI_RANK": birth.rank,
        "PMI_SIZE": birth.world_size,
        "MPI_LOCALRANKID": birth.local_rank,
        "MPI_LOCALNRANKS": birth.local_size,
    }


def variables_for(birth: Birth, survey: Survey) -> dict[str, str]:
    """Those of torchrun, and those of another launcher if the script is written for that one."""
    variables = _of_torchrun(birth)
    has_a_rank = "RANK" in survey.variables_read - survey.variables_set
    for family in (_of_srun(birth), _of_open_mpi(birth), _of_mpich(birth)):
        takes_its_rank = any(map(_GIVES_A_RANK.fullmatch, survey.variables_read & family.keys()))
        if (takes_its_rank and not has_a_rank) or not survey.variables_required.isdisjoint(family):
            variables.update(family)
            has_a_rank = True  # A script that can go by several launchers is started by one.
    return {name: str(value) for name, value in variables.items()}
