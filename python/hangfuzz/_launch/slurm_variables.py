"""What Slurm tells a job, and each task of an `srun` in it, about their size and place."""

from __future__ import annotations


def _of_size(nodes: int, per_node: int) -> dict[str, object]:
    tasks = nodes * per_node
    return {"SLURM_NTASKS": tasks, "SLURM_NPROCS": tasks, "SLURM_NTASKS_PER_NODE": per_node}


def _of_place(task: int, per_node: int) -> dict[str, object]:
    return {"SLURM_PROCID": task, "SLURM_LOCALID": task % per_node, "SLURM_NODEID": task // per_node}


def of_job(nodes: int, per_node: int) -> dict[str, object]:
    return {
        **_of_size(nodes, per_node),
        **_of_place(0, per_node),
        "SLURM_JOB_ID": 1,
        "SLURM_JOBID": 1,
        "SLURM_JOB_NAME": "hangfuzz",
        "SLURM_NODELIST": "localhost",
        "SLURM_JOB_NODELIST": "localhost",
        "SLURM_NNODES": nodes,
        "SLURM_JOB_NUM_NODES": nodes,
    }


def of_task(task: int, nodes: int, per_node: int) -> dict[str, object]:
    return {
        **_of_size(nodes, per_node),
        **_of_place(task, per_node),
        "SLURM_STEP_NUM_TASKS": nodes * per_node,
        "SLURM_STEP_NUM_NODES": nodes,
        "SLURM_STEP_NODELIST": "localhost",
        "SLURM_LAUNCH_NODE_IPADDR": "127.0.0.1",
    }
