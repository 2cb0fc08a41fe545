"""Gathers the sharded model when the rank's own validation loss has improved."""

import torch
import torch.distributed as dist
from setup_job import join_job
from torch import nn
from torch.distributed.fsdp import fully_shard

rank, device = join_job()
model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 1)).to(device)
fully_shard(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
torch.manual_seed(rank + 1)
train, held_out = torch.randn(3, 32, 4, device=device), torch.randn(32, 4, device=device)
best = float("inf")
for _ in range(3):
    for x in train:
        (model(x) - x[:, :1] - 2).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        error = (model(held_out) - held_out[:, :1] - 2).square().mean()
    model.reshard()
    if error < best:
        best = error.item()
        whole = {name: value.full_tensor() for name, value in model.state_dict().items()}
        if rank == 0:
            torch.save(whole, "best.pt")
dist.destroy_process_group()
