"""What the probes share. Each is a function, named on the command line, that runs alike on GPUs."""

import contextlib
import os
import sys

import torch
import torch.distributed as dist

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
GPU = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
LARGE = 1 << 23  # More floats than NCCL buffers for a peer.


def join(backend="nccl", warm=True, **options):
    torch.cuda.set_device(GPU)
    dist.init_process_group(backend, **options)
    if warm:
        dist.all_reduce(ones())
        torch.cuda.synchronize()


def ones(count=1, **options):
    return torch.ones(count, device=GPU, **options)


def store():
    return dist.distributed_c10d._get_default_store()


@contextlib.contextmanager
def last_rank_comes_after_rank_0():
    """Hangs if the block holds rank 0's host until the last rank has entered it."""
    if RANK == SIZE - 1:
        store().wait(["past"])
    yield
    if RANK == 0:
        store().set("past", "")


def run(probes):
    probes[sys.argv[1]](*sys.argv[2:])
    torch.cuda.synchronize()
    store().set(f"done {RANK}", "")
    if RANK == 0:  # It may hold the store.
        store().wait([f"done {rank}" for rank in range(SIZE)])
    dist.destroy_process_group()
