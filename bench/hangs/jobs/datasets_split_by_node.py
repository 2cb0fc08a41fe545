"""Train a DDP model on a streamed data set that is split between the ranks."""

import os
from collections.abc import Iterator

import torch
import torch.distributed as dist
from datasets import IterableDataset
from datasets.distributed import split_dataset_by_node
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def init() -> torch.device:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl")
        return device
    dist.init_process_group("gloo")
    return torch.device("cpu")


def read(size: int) -> Iterator[dict[str, object]]:
    generator = torch.Generator().manual_seed(0)
    for _ in range(size):
        features = torch.randn(10, generator=generator)
        yield {"features": features.tolist(), "label": int(features[:3].argmax())}


def main(size: int = 32) -> None:
    device = init()
    torch.manual_seed(0)
    stream = IterableDataset.from_generator(read, gen_kwargs={"size": size}).with_format("torch")
    stream = split_dataset_by_node(stream, rank=dist.get_rank(), world_size=dist.get_world_size())
    model = DistributedDataParallel(nn.Linear(10, 3).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(2):
        stream.set_epoch(epoch)
        for batch in DataLoader(stream, batch_size=4):
            optimizer.zero_grad()
            logits = model(batch["features"].to(device))
            nn.functional.cross_entropy(logits, batch["label"].to(device)).backward()
            optimizer.step()
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
