"""Collect a regressor's errors on the test shards from all ranks and report their median."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torchmetrics import CatMetric


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


def main(shard_count: int = 4) -> None:
    device = init()
    torch.manual_seed(0)
    model = nn.Linear(10, 1).to(device)
    shards = [(torch.randn(8, 10), torch.randn(8)) for _ in range(shard_count)]
    metric = CatMetric().to(device)
    with torch.no_grad():
        for features, targets in shards[dist.get_rank() :: dist.get_world_size()]:
            metric.update((model(features.to(device)).squeeze(1) - targets.to(device)).abs())
    errors = metric.compute()
    if dist.get_rank() == 0:
        print(errors.median())
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
