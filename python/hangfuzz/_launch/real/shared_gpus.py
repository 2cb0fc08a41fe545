"""--share-gpus. NCCL refuses two ranks on one GPU of one machine, so the job is shown several machines."""

from __future__ import annotations

import os

from .job_folder import JobFolder

_FILE = "shared-gpus"


def decide(job: JobFolder) -> None:
    """In the launcher. With a GPU for each rank, or none, nothing is shared."""
    import torch

    if 0 < (gpus := torch.cuda.device_count()) < job.ranks:
        (job.folder / _FILE).write_text(str(gpus))
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")


def ranks_per_machine(job: JobFolder) -> int:
    return int((job.folder / _FILE).read_text()) if (job.folder / _FILE).exists() else job.ranks


def claim_machine(job: JobFolder, rank: int) -> None:
    if ranks_per_machine(job) < job.ranks:
        os.environ["NCCL_HOSTID"] = f"hangfuzz-rank-{rank}"


def place_of(job: JobFolder, rank: int) -> dict[str, str]:
    """Torchrun's variables that say where a rank is. The last machine may not be full."""
    size = ranks_per_machine(job)
    machine, local_rank = divmod(rank, size)
    place = {
        "LOCAL_RANK": local_rank,
        "LOCAL_WORLD_SIZE": min(size, job.ranks - machine * size),
        "GROUP_RANK": machine,
        "GROUP_WORLD_SIZE": -(-job.ranks // size),
    }
    return {name: str(value) for name, value in place.items()}
