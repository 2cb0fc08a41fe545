import os

import torch
import torch.distributed as dist
from torch.nn.functional import mse_loss

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
train, val = torch.randn(2, 64, 8).cuda()  # This rank's share of the data.
best = float("inf")
for _ in range(5):
    optimizer.zero_grad()
    mse_loss(model(train), train).backward()
    optimizer.step()
    with torch.no_grad():
        val_loss = mse_loss(model(val), val)
    if val_loss < best:
        best = val_loss
        if dist.get_rank() == 0:
            torch.save(model.module.state_dict(), "best.pt")
        dist.barrier()
dist.destroy_process_group()
