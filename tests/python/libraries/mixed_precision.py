"""What needs GPUs to run at all: each part checks itself against one process's arithmetic."""

import copy
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.nn.parallel import DistributedDataParallel


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2)).cuda()


def sync_batch_norm_equals_one_big_batch():
    whole = network()
    synced = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)))
    batch = torch.randn(8, 4).cuda()
    whole(batch).square().mean().backward()
    synced(batch.chunk(dist.get_world_size())[dist.get_rank()]).square().mean().backward()
    torch.testing.assert_close(synced.module[0].weight.grad, whole[0].weight.grad)
    torch.testing.assert_close(synced.module[1].running_var, whole[1].running_var)


def one_ranks_overflow_reaches_all(model, scaler):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for factor in (1, 1e30 if dist.get_rank() == 1 else 1):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = model(torch.randn(4, 4, device="cuda")).mean() * factor
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 4


def shards_are_initialised_in_place_and_apart():
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 2))
    mesh = init_device_mesh("cuda", (1, dist.get_world_size()), mesh_dim_names=("replicate", "shard"))
    fsdp.fully_shard(model, mesh=mesh, mp_policy=fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    model.to_empty(device="cuda")
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    assert model[0].weight.full_tensor().unique().numel() == 32
    output = model(torch.randn(4, 4, device="cuda"))
    output.sum().backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0).full_tensor()
    assert (output.dtype, norm.is_cuda, model[0].weight.grad.is_cuda) == (torch.bfloat16, True, True)
    torch.optim.AdamW(model.parameters(), fused=True).step()


if __name__ == "__main__":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    sync_batch_norm_equals_one_big_batch()
    compressing = DistributedDataParallel(network())
    compressing.register_comm_hook(None, default_hooks.fp16_compress_hook)
    one_ranks_overflow_reaches_all(compressing, torch.amp.GradScaler(init_scale=8))
    one_ranks_overflow_reaches_all(fsdp.FullyShardedDataParallel(network()), ShardedGradScaler(init_scale=8))
    one_ranks_overflow_reaches_all(fsdp.fully_shard(network()), torch.amp.GradScaler(init_scale=8))
    shards_are_initialised_in_place_and_apart()
    dist.destroy_process_group()
