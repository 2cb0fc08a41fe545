"""The loops of namesakes_test.cpp, on the PyTorch classes that those blocks are named after.

They run one after another on 4 ranks. An all-reduce of float64 marks the start of each.
"""

import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from accelerate import Accelerator
from torch import nn
from torch.distributed.algorithms.join import Join
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    parallelize_module,
)
from torch.nn.parallel import DistributedDataParallel as DDP
from torchmetrics import MeanMetric


class Layers(nn.ModuleList):
    def forward(self, value, skip=None):
        for index, layer in enumerate(self):
            if index != skip:
                value = layer(value)
        return value


def layers(*given):
    return Layers(given).cuda()


def batch_norm_model():
    return layers(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def deep_model():
    return layers(nn.Linear(3, 5), nn.Linear(5, 5), nn.Linear(5, 5), nn.Linear(5, 2))


def loss(model, **options):
    return model(torch.randn(8, 3, device="cuda"), **options).sum()


def ddp():
    model = DDP(batch_norm_model())
    for _ in range(2):
        loss(model).backward()
    model.eval()
    with torch.no_grad():
        for _ in range(2):
            loss(model)
    model.train()
    for _ in range(2):
        loss(model).backward()


def ddp_buckets():
    model = DDP(layers(nn.Linear(3, 600), nn.Linear(600, 600), nn.Linear(600, 2)))
    for _ in range(2):
        loss(model).backward()


def ddp_unused():
    model = DDP(deep_model(), find_unused_parameters=True, bucket_cap_mb=1e-4)
    for step in range(2):
        loss(model, skip=1 + (dist.get_rank() + step) % 2).backward()


def accumulation():
    accelerator = Accelerator(gradient_accumulation_steps=3)
    model, loader = accelerator.prepare(batch_norm_model(), torch.utils.data.DataLoader(range(5 * 4)))
    for _ in loader:
        with accelerator.accumulate(model):
            loss(model).backward()


def sync_batch_norm():
    model = layers(nn.SyncBatchNorm(3), nn.Linear(3, 4), nn.SyncBatchNorm(4))
    loss(model).backward()
    with torch.no_grad():
        loss(model)
    loss(model.eval()).backward()


def grad_scaler():
    model = layers(nn.Linear(3, 4), nn.Linear(4, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for scaler in (torch.amp.GradScaler(), ShardedGradScaler()):
        scaler.scale(loss(model)).backward()
        scaler.step(optimizer)
        scaler.update()
        dist.barrier()


def metric():
    mean = MeanMetric().cuda()
    mean.update(1.0)
    mean.compute()
    mean.compute()


def join_and_zero():
    model = DDP(batch_norm_model())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1)
    with Join([model, optimizer]):
        for _ in range(1 + dist.get_rank() % 3):
            loss(model).backward()
            optimizer.step()
    optimizer.consolidate_state_dict()


def sharded(model, units, **options):
    for index in units:
        fully_shard(model[index], **options)
    return fully_shard(model, **options)


def fsdp():
    model = sharded(deep_model(), [0, 1, 2])
    loss(model).backward()
    with torch.no_grad():
        loss(model)
    model.set_requires_gradient_sync(False)
    loss(model).backward()
    model.set_requires_gradient_sync(True)
    loss(model, skip=1).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    for parameter in model.parameters():
        parameter.full_tensor()


def fsdp_prefetch():
    model = sharded(deep_model(), [1, 2, 3], reshard_after_forward=False)
    for index in (1, 2):
        model[index].set_modules_to_forward_prefetch([model[index + 1]])
    loss(model, skip=2).backward()
    loss(model).backward()


def hybrid_sharding():
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("replicate", "shard"))
    loss(sharded(deep_model(), range(4), mesh=mesh)).backward()


def tensor_parallel():
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("dp", "tp"))
    model = layers(nn.Linear(3, 6), nn.Linear(6, 5), nn.Linear(5, 6), nn.Linear(6, 2))
    plan = {
        "0": ColwiseParallel(),
        "1": RowwiseParallel(),
        "2": ColwiseParallel(),
        "3": RowwiseParallel(),
    }
    loss(parallelize_module(model, mesh["tp"], plan)).backward()


def steady_step(module, schedule_class, group=None):
    device = torch.device("cuda", dist.get_rank())
    stage = PipelineStage(module, dist.get_rank(group), dist.get_world_size(group), device, group=group)
    schedule = schedule_class(stage, 5, loss_fn=nn.functional.mse_loss)
    data = torch.randn(10, 4, device=device)
    inputs = [data] if stage.is_first else []
    for _ in range(2):
        schedule.step(*inputs, target=data if stage.is_last else None)
    dist.all_reduce(torch.zeros(1, dtype=torch.int8, device=device))
    schedule.step(*inputs, target=data if stage.is_last else None)


def gpipe():
    steady_step(layers(nn.Linear(4, 4)), ScheduleGPipe)


def one_f_one_b():
    steady_step(layers(nn.Linear(4, 4)), Schedule1F1B)


def wrapped_pipeline(wrap):
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("pp", "dp"))
    stage = wrap(layers(nn.Linear(4, 6), nn.Linear(6, 4)), mesh["dp"])
    steady_step(stage, Schedule1F1B, mesh.get_group("pp"))


def pipeline_with_ddp():
    wrapped_pipeline(lambda stage, mesh: DDP(stage, process_group=mesh.get_group()))


def pipeline_with_fsdp():
    wrapped_pipeline(lambda stage, mesh: sharded(stage, [0, 1], mesh=mesh))


def objects():
    dist.broadcast_object_list(["object"], src=1)
    dist.all_gather_object([None] * 4, "object")
    dist.gather_object("object", [None] * 4 if dist.get_rank() == 2 else None, dst=2)
    dist.scatter_object_list([None], list("abcd"), src=3)


def checkpoint():
    state = {"weight": torch.zeros(4, device="cuda")}
    dcp.save(state, checkpoint_id="checkpoint")
    dcp.load(state, checkpoint_id="checkpoint")


LOOPS = [
    ddp,
    ddp_buckets,
    ddp_unused,
    accumulation,
    sync_batch_norm,
    grad_scaler,
    metric,
    join_and_zero,
    fsdp,
    fsdp_prefetch,
    hybrid_sharding,
    tensor_parallel,
    gpipe,
    one_f_one_b,
    pipeline_with_ddp,
    pipeline_with_fsdp,
    objects,
    checkpoint,
]

if __name__ == "__main__":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    for loop in LOOPS:
        dist.all_reduce(torch.zeros(1, dtype=torch.float64, device="cuda"))
        loop()
    dist.destroy_process_group()
