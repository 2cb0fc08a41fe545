"""What the probes share. Each is a function, named on the command line, that runs alike on GPUs."""

import contextlib
import os
import sys

import torch
import torch.distributed as dist

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
GPU = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
LARGE = 1 << 23  # More floats than NCCL buffers for a peer.
_hosts = []


def join(backend="nccl", warm=True, **options):
    torch.cuda.set_device(GPU)
    dist.init_process_group(backend, **options)
    _hosts.append(dist.new_group(backend="gloo"))
    if warm:
        dist.all_reduce(ones())
        torch.cuda.synchronize()


def ones(count=1, **options):
    return torch.ones(count, device=GPU, **options)


def hosts_meet():
    dist.barrier(_hosts[0])


@contextlib.contextmanager
def rank_1_comes_after_rank_0():
    """Hangs if the block holds rank 0's host until rank 1 has entered it."""
    if RANK == 1:
        hosts_meet()
    yield
    if RANK == 0:
        hosts_meet()


def run(probes):
    probes[sys.argv[1]](*sys.argv[2:])
    torch.cuda.synchronize()
    hosts_meet()
    dist.destroy_process_group()
