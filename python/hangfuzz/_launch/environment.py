"""The variables by which a launcher tells a process its place in the job.

Those of a launcher that started hangfuzz itself are removed, except SLURM_TMPDIR, SLURM_SUBMIT_DIR and any
other Slurm setting that the script cannot start without.
"""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping

from .._rank import RankSpec
from .._source.survey import Survey
from . import slurm_variables

_OF_A_LAUNCHER = re.compile(
    r"(LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE)|ROLE_(NAME|RANK|WORLD_SIZE)|MPI_LOCAL.*"
    r"|LOCAL_SIZE|CROSS_(RANK|SIZE)"
    r"|(TORCHELASTIC|SLURMD?|OMPI|PRTE|PMI|PMIX|MV2_COMM)_.*"
)
# A script may keep its data there.
_FOLDERS = frozenset({"SLURM_TMPDIR", "SLURM_SUBMIT_DIR"})
_GIVES_A_RANK = re.compile(r".*(RANK|RANKID|PROCID|LOCALID)")


def tells_a_place(name: str) -> bool:
    """Whether a launcher gives it to each rank."""
    return bool(_OF_A_LAUNCHER.fullmatch(name))


def forget_outer_launcher(survey: Survey) -> None:
    """A campaign may itself be a task of srun, mpirun or torchrun. Its ranks are not.

    What the script cannot start without stays, such as the task number that picks its settings.
    """
    for name in set(filter(tells_a_place, os.environ)) - _FOLDERS:
        if not (name in survey.variables_required and name.startswith("SLURM_")) or _GIVES_A_RANK.fullmatch(
            name
        ):
            del os.environ[name]


def _of_torchrun(spec: RankSpec) -> dict[str, object]:
    return {
        "RANK": spec.rank,
        "WORLD_SIZE": spec.world_size,
        "LOCAL_RANK": spec.local_rank,
        "LOCAL_WORLD_SIZE": spec.local_size,
        "GROUP_RANK": spec.node,
        "GROUP_WORLD_SIZE": spec.nodes,
        "ROLE_NAME": "default",
        "ROLE_RANK": spec.rank,
        "ROLE_WORLD_SIZE": spec.world_size,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": spec.restarts,
        "TORCHELASTIC_MAX_RESTARTS": spec.restarts,
    }


def _of_srun(spec: RankSpec) -> dict[str, object]:
    return {
        **slurm_variables.of_job(spec.nodes, spec.local_size),
        **slurm_variables.of_task(spec.rank, spec.nodes, spec.local_size),
        "SLURM_GPUS_ON_NODE": spec.local_size,
        "SLURM_CPUS_PER_TASK": 1,
        "SLURM_RESTART_COUNT": spec.restarts,
    }


def _of_open_mpi(spec: RankSpec) -> dict[str, object]:
    return {
        "OMPI_COMM_WORLD_RANK": spec.rank,
        "OMPI_COMM_WORLD_SIZE": spec.world_size,
        "OMPI_COMM_WORLD_LOCAL_RANK": spec.local_rank,
        "OMPI_COMM_WORLD_LOCAL_SIZE": spec.local_size,
    }


def _of_mpich(spec: RankSpec) -> dict[str, object]:
    return {
        "PMI_RANK": spec.rank,
        "PMI_SIZE": spec.world_size,
        "MPI_LOCALRANKID": spec.local_rank,
        "MPI_LOCALNRANKS": spec.local_size,
    }


def _of_others(spec: RankSpec) -> dict[str, object]:
    """DeepSpeed's and Lightning's."""
    return {
        "LOCAL_SIZE": spec.local_size,
        "CROSS_RANK": spec.node,
        "CROSS_SIZE": spec.nodes,
        "NODE_RANK": spec.node,
    }


def renumbered(spec: RankSpec, given: Mapping[str, str]) -> dict[str, str]:
    """Those that a launch line has given to one rank, for this one, in a job that may have another size."""
    task = spec
    if "SLURM_PROCID" in given and given.get("SLURM_NTASKS_PER_NODE") == "1" and "LOCAL_RANK" in given:
        # Each task is a launcher, for a whole node.
        task = dataclasses.replace(spec, rank=spec.node, world_size=spec.nodes, local_rank=0, local_size=1)
    slurm = _of_srun(task) | {"SLURM_GPUS_ON_NODE": spec.local_size}
    variables = _of_torchrun(spec) | slurm | _of_open_mpi(spec) | _of_mpich(spec) | _of_others(spec)
    del variables["SLURM_CPUS_PER_TASK"]
    return {name: str(value) for name, value in variables.items() if name in given}


def variables_for(spec: RankSpec, survey: Survey) -> dict[str, str]:
    """Those of torchrun, and those of another launcher if the script is written for that one."""
    variables = _of_torchrun(spec)
    has_a_rank = "RANK" in survey.variables_read - survey.variables_set
    for family in (_of_srun(spec), _of_open_mpi(spec), _of_mpich(spec)):
        takes_its_rank = any(map(_GIVES_A_RANK.fullmatch, survey.variables_read & family.keys()))
        if (takes_its_rank and not has_a_rank) or not survey.variables_required.isdisjoint(family):
            variables.update(family)
            has_a_rank = True  # A script that can go by several launchers is started by one.
    return {name: str(value) for name, value in variables.items()}


def names_for(survey: Survey) -> set[str]:
    """Of the variables that each rank of this script is given."""
    return set(variables_for(RankSpec(False, 0, 1, 0, 1), survey))
