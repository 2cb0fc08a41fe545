"""What several cases start with."""

import os

import torch
import torch.distributed as dist


def join_job():
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)
    return dist.get_rank(), device


def any_rank(flag, device):
    vote = torch.tensor(int(flag), device=device)
    dist.all_reduce(vote, dist.ReduceOp.MAX)
    return bool(vote)
