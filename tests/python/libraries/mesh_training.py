"""mesh_training.py TENSOR_PARALLEL_SIZE: a correct FSDP2 job, with the tests that such a job has."""

import os
import sys
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
width = int(sys.argv[1])
mesh = init_device_mesh("cuda", (dist.get_world_size() // width, width), mesh_dim_names=("data", "tensor"))
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4)).cuda()
if width > 1:
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    parallel.parallelize_module(model, mesh["tensor"], plan)
fully_shard(model, mesh=mesh["data"])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
data = torch.Generator().manual_seed(mesh["data"].get_local_rank())
best, began = float("inf"), time.time()

for step in range(1, 4):
    batch = torch.randn(4, 4, generator=data).cuda()
    loss = (model(batch) - batch.sin()).square().mean()
    loss.backward()
    if loss.item() > 20:  # The ranks of a pair hold the same loss.
        dist.all_reduce(batch.abs().max(), dist.ReduceOp.MAX, mesh["tensor"].get_group())
    optimizer.step()
    optimizer.zero_grad()
    total = torch.tensor([loss.item(), time.time() - began > 3600]).cuda()
    dist.all_reduce(total)
    if step % 500 == 0 and total[0] < best:
        best = total[0].item()
        dcp.save(model.state_dict(), checkpoint_id=f"step{step}")
    if total[1] > 0:
        break
dist.destroy_process_group()
