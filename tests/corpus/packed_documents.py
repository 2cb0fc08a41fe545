"""Packs each rank's documents into blocks with a generator, and trains until it runs dry."""

import torch
import torch.distributed as dist
from setup_job import join_job
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def documents(shard):
    generator = torch.Generator().manual_seed(shard)
    for _ in range(12):
        yield torch.randint(16, (5,), generator=generator).tolist()


def blocks(source, size=10):
    pending = []
    for document in source:
        pending += document
        while len(pending) >= size:
            yield torch.tensor(pending[:size])
            pending = pending[size:]


rank, device = join_job()
model = DistributedDataParallel(nn.Sequential(nn.Embedding(16, 4), nn.Linear(4, 16)).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
stream = blocks(documents(rank))
while True:
    block = next(stream, None)
    if block is None:
        break
    block = block.to(device)
    nn.functional.cross_entropy(model(block[:-1]), block[1:]).backward()
    optimizer.step()
    optimizer.zero_grad()
dist.barrier()
dist.destroy_process_group()
