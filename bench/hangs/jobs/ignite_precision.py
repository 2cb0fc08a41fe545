"""Compute precision per class with Ignite, each rank evaluating its share of the test shards."""

import ignite.distributed as idist
import torch
from ignite.metrics import Precision
from torch import nn


def evaluate(local_rank: int, shard_count: int) -> None:
    device = idist.device()
    torch.manual_seed(0)
    model = nn.Linear(10, 3).to(device)
    shards = [(torch.randn(8, 10), torch.randint(3, (8,))) for _ in range(shard_count)]
    precision = Precision(average=False, device=device)
    with torch.no_grad():
        for features, labels in shards[idist.get_rank() :: idist.get_world_size()]:
            precision.update((model(features.to(device)), labels.to(device)))
    print(precision.compute())


def main(shard_count: int = 4) -> None:
    with idist.Parallel(backend="nccl" if torch.cuda.is_available() else "gloo") as parallel:
        parallel.run(evaluate, shard_count)


if __name__ == "__main__":
    main()
