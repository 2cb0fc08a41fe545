"""The resources that a Slurm job asks for, and the variables that it is then given."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from .. import slurm_variables


def _number(text: str) -> int:
    """Of a range the least, and of "gpu:a100:8" the count."""
    part = next((part for part in text.split(",") if part.startswith("gpu")), text)
    found = re.match(r"\d+", part.rpartition(":")[2])
    return int(found[0]) if found else 1


def _requests(options: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("slurm", add_help=False, allow_abbrev=False)
    for names in (
        "--nodes -N",
        "--ntasks -n",
        "--ntasks-per-node --tasks-per-node",
        "--cpus-per-task -c",
        "--gpus-per-node --gres",
        "--gpus-per-task",
        "--gpus -G",
        "--array -a",
    ):
        parser.add_argument(*names.split(), type=_number)
    return parser.parse_known_args(options)[0]


def directives_in(script: str) -> list[str]:
    """Slurm reads those before the first command."""
    head = re.split(r"^\s*[^#\s]", Path(script).read_text(errors="replace"), maxsplit=1, flags=re.MULTILINE)[
        0
    ]
    lines = re.findall(r"^#SBATCH\b(.*)", head, re.MULTILINE)
    return [word for line in lines for word in shlex.split(line, comments=True)]


def _shape(asked: argparse.Namespace, nodes: int, per_node: int) -> tuple[int, int]:
    """Nodes, and tasks on each. The arguments are for what is not asked."""
    per_node = asked.ntasks_per_node or per_node
    nodes = min(asked.nodes or nodes, asked.ntasks or asked.nodes or nodes)
    if asked.ntasks and asked.ntasks_per_node and not asked.nodes:
        nodes = max(asked.ntasks // per_node, 1)
    return nodes, asked.ntasks // nodes if asked.ntasks else per_node


def job_variables(options: Sequence[str]) -> dict[str, str]:
    asked = _requests(options)
    nodes, per_node = _shape(asked, 1, 1)
    gpus = asked.gpus_per_node or (asked.gpus or 0) // nodes or (asked.gpus_per_task or 0) * per_node
    variables = slurm_variables.of_job(nodes, per_node) | {
        "SLURM_SUBMIT_DIR": os.getcwd(),
        "SLURMD_NODENAME": "localhost",
        "SLURM_CPUS_PER_TASK": asked.cpus_per_task or 1,
    }
    if gpus:
        variables |= {"SLURM_GPUS_ON_NODE": gpus, "SLURM_GPUS_PER_NODE": gpus}
    if asked.array is not None:
        variables |= {"SLURM_ARRAY_JOB_ID": 1, "SLURM_ARRAY_TASK_ID": asked.array}
    return {name: str(value) for name, value in variables.items()}


def task_variables(options: Sequence[str]) -> list[dict[str, str]]:
    """For the first task of an `srun`, and for its last."""
    job = job_variables(options) | {name: os.environ[name] for name in os.environ if name.startswith("SLURM")}
    nodes, per_node = _shape(_requests(options), int(job["SLURM_NNODES"]), int(job["SLURM_NTASKS_PER_NODE"]))
    tasks = (slurm_variables.of_task(task, nodes, per_node) for task in sorted({0, nodes * per_node - 1}))
    return [job | {name: str(value) for name, value in task.items()} for task in tasks]
