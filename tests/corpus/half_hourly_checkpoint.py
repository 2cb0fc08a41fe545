"""Saves a distributed checkpoint every 30 minutes, by each rank's own calendar."""

from datetime import datetime, timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from setup_job import join_job
from torch.nn.parallel import DistributedDataParallel

rank, device = join_job()
model = DistributedDataParallel(torch.nn.Linear(4, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
saved_at = datetime.now()
for step in range(6):
    model(torch.randn(8, 4, device=device) + rank).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    due = datetime.now() - saved_at > timedelta(minutes=30)
    if due:
        dcp.save(model.state_dict(), checkpoint_id=f"step{step}")
        saved_at = datetime.now()
dist.destroy_process_group()
