"""wrappers.py [NAME...]: trains one model under each of torch's wrappers. All should see the same losses."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed import fsdp
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

STEPS = 6
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if ON_GPU else torch.device("cpu")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(8), nn.Linear(8, 16), nn.Linear(16, 8)
        self.recompute = False

    def branch(self, x):
        return self.down(self.up(self.norm(x)).tanh())

    def forward(self, x):
        return x + (checkpoint(self.branch, x, use_reentrant=False) if self.recompute else self.branch(x))


def ddp(model, **options):
    return DistributedDataParallel(model.to(DEVICE), device_ids=[DEVICE.index] if ON_GPU else None, **options)


def ddp_with_hook(model):
    def hook(group, bucket):
        assert bucket.buffer().device == DEVICE
        return default_hooks.allreduce_hook(group, bucket)

    model = ddp(model)
    model.register_comm_hook(None, hook)
    return model


def fsdp1(model, **options):
    policy = fsdp.wrap.ModuleWrapPolicy([Block])
    return fsdp.FullyShardedDataParallel(model, auto_wrap_policy=policy, device_id=DEVICE, **options)


def fsdp2(model, recompute=False, **options):
    mesh = init_device_mesh(DEVICE.type, (dist.get_world_size(),))
    for block in model:
        block.recompute = recompute
        fsdp.fully_shard(block, mesh=mesh, **options)
    return fsdp.fully_shard(model, mesh=mesh, **options)


def tensor_parallel(model):
    mesh = init_device_mesh(DEVICE.type, (dist.get_world_size(),))
    for block in model.to(DEVICE):
        parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return model


WRAPPERS = {
    "ddp": ddp,
    "ddp-unused": lambda model: ddp(model, find_unused_parameters=True, gradient_as_bucket_view=True),
    "ddp-static": lambda model: ddp(model, static_graph=True),
    "ddp-hook": ddp_with_hook,
    "ddp-compiled": lambda model: torch.compile(ddp(model)),
    "zero": ddp,
    "fsdp1": lambda model: fsdp1(model, limit_all_gathers=False),  # The limit blocks the host.
    "fsdp1-offload": lambda model: fsdp1(model, use_orig_params=True, cpu_offload=fsdp.CPUOffload(True)),
    "fsdp2": fsdp2,
    "fsdp2-recompute": lambda model: fsdp2(model, recompute=True),
    "fsdp2-offload": lambda model: fsdp2(model, offload_policy=fsdp.CPUOffloadPolicy()),
    "tensor-parallel": tensor_parallel,
}


def build(name, seed):
    torch.manual_seed(seed)
    model = WRAPPERS[name](nn.Sequential(Block(), Block()))
    if name == "zero":
        return model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=0.01)
    foreach = False if name == "tensor-parallel" else None  # It mixes tensors with DTensors.
    return model, torch.optim.AdamW(model.parameters(), lr=0.01, foreach=foreach)


def resume(name, model, optimizer):
    """Goes through a distributed checkpoint into a model with other weights."""
    dcp.save(dict(enumerate(get_state_dict(model, optimizer))), checkpoint_id=name)
    whole = get_state_dict(model, optimizer, options=StateDictOptions(full_state_dict=True))[0]
    assert whole["0.up.weight"].shape == (16, 8)
    model, optimizer = build(name, seed=1)
    state = dict(enumerate(get_state_dict(model, optimizer)))
    dcp.load(state, checkpoint_id=name)
    set_state_dict(model, optimizer, model_state_dict=state[0], optim_state_dict=state[1])
    return model, optimizer


def train(name, hosts):
    model, optimizer = build(name, seed=0)
    data = torch.Generator().manual_seed(2)
    for step in range(STEPS):
        if step == 1 and name in ("ddp", "fsdp1", "fsdp2", "tensor-parallel"):
            model, optimizer = resume(name, model, optimizer)
        batch = torch.randn(12, 8, generator=data).to(DEVICE)
        if name != "tensor-parallel":
            batch = batch.chunk(dist.get_world_size())[dist.get_rank()]
        # Only a host that runs ahead of its GPU gets rank 0 to its barrier, and so lets rank 1 start.
        is_staggered = ON_GPU and step == STEPS - 2 and "offload" not in name
        if is_staggered and dist.get_rank() == 1:
            dist.barrier(hosts)
        loss = (model(batch) - batch.sin()).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if is_staggered and dist.get_rank() != 1:
            dist.barrier(hosts)
        total = loss.detach().clone()
        assert total.device == DEVICE
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            print(f"{name} loss {total.item() / dist.get_world_size():.9f}")


if __name__ == "__main__":
    if ON_GPU:
        torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl" if ON_GPU else "gloo")
    hosts = dist.new_group(backend="gloo")
    for name in sys.argv[1:] or WRAPPERS:
        train(name, hosts)
    dist.destroy_process_group()
