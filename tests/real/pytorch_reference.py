"""Trains examples/libtorch/train.cpp's network with PyTorch's own DDP, GradScaler and sampler.

Each argument pair is a rank count and the folder of a run of the example. The same seeds give the same
data and weights. It writes reference.txt beside that run's losses.txt.
"""

import multiprocessing
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset


def pictures(originals, count):
    labels = torch.randint(4, (count,))
    return TensorDataset(originals[labels] + 3 * torch.randn(count, 1, 8, 8), labels)


def total_over_ranks(value):
    value = value.detach().clone()
    dist.all_reduce(value)
    return value.item()


def train(rank, size, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=rank, world_size=size)
    torch.manual_seed(0)
    originals = torch.randn(4, 1, 8, 8)
    training, validation = pictures(originals, 384), pictures(originals, 101)

    torch.manual_seed(1 + rank)
    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.SiLU()),
        *(nn.Conv2d(8, 16, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(16), nn.SiLU()),
        *(nn.Flatten(), nn.Linear(256, 4)),
    )
    ddp = nn.parallel.DistributedDataParallel(network)
    sgd = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)
    scaler = torch.amp.GradScaler("cpu")

    lines = []
    for _ in range(4):
        for pixels, labels in DataLoader(training, 16, sampler=DistributedSampler(training, shuffle=False)):
            loss = F.cross_entropy(ddp(pixels), labels)
            sgd.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(sgd)
            scaler.update()
            lines.append(f"train {total_over_ranks(loss) / size}\n")
        network.eval()
        with torch.no_grad():
            part = DataLoader(Subset(validation, range(rank, len(validation), size)), 16)
            total = sum(F.cross_entropy(network(pixels), labels, reduction="sum") for pixels, labels in part)
        network.train()
        lines.append(f"validation {total_over_ranks(total) / len(validation)}\n")
    if rank == 0:
        (folder / "reference.txt").write_text("".join(lines))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    # The optimizer would import this in each rank, which takes seconds.
    import torch._dynamo  # noqa: F401

    fork = multiprocessing.get_context("fork")
    for size, folder in zip(map(int, sys.argv[1::2]), map(Path, sys.argv[2::2]), strict=True):
        ranks = [fork.Process(target=train, args=(rank, size, folder)) for rank in range(size)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        assert all(process.exitcode == 0 for process in ranks)
