"""Parallelisms that large jobs combine, on four GPUs. Each part checks itself."""

import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.distributed.nn.functional as differentiable
import torch.nn.functional as F
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed import fsdp, pipelining
from torch.distributed.algorithms.join import Join
from torch.distributed.checkpoint import state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Replicate, Shard, parallel

RANK = int(os.environ["RANK"])
GPU = torch.device("cuda", RANK)


def pipeline():
    layer = nn.Linear(1, 1, bias=False, device=GPU)
    nn.init.constant_(layer.weight, 2)
    schedule = pipelining.Schedule1F1B(pipelining.PipelineStage(layer, RANK, 4, GPU), 4, F.mse_loss)
    ones, losses = torch.ones(8, 1, device=GPU), []
    schedule.step(*[ones] * (RANK == 0), **({"target": ones, "losses": losses} if RANK == 3 else {}))
    assert [loss.item() for loss in losses] == [15**2] * 4 * (RANK == 3)
    assert layer.weight.grad.item() == 2 * 15 * 8


def differentiable_collectives():
    ones = torch.ones(4, device=GPU, requires_grad=True)
    (differentiable.all_reduce(ones * 2).sum() + torch.cat(differentiable.all_gather(ones)).sum()).backward()
    assert ones.grad.tolist() == [12] * 4
    assert functional.all_reduce(ones.detach(), "sum", dist.group.WORLD).cpu().tolist() == [4] * 4


def hybrid_fsdp1_gathered_on_the_host():
    wrapper, layer = fsdp.FullyShardedDataParallel, nn.Linear(4, 4)
    weight = layer.weight.detach().clone()
    model = wrapper(
        layer,
        device_id=GPU,
        device_mesh=init_device_mesh("cuda", (2, 2)),
        sharding_strategy=fsdp.ShardingStrategy.HYBRID_SHARD,
        mixed_precision=fsdp.MixedPrecision(torch.bfloat16),
        sync_module_states=True,
    )
    model(torch.ones(4, device=GPU)).sum().backward()
    assert model.clip_grad_norm_(1).item() > 1
    on_host_of_rank_0 = fsdp.FullStateDictConfig(offload_to_cpu=True, rank0_only=True)
    with wrapper.state_dict_type(model, fsdp.StateDictType.FULL_STATE_DICT, on_host_of_rank_0):
        state = model.state_dict()
    assert RANK != 0 or torch.equal(state["weight"], weight)


def fsdp2_loaded_from_rank_0():
    model = fsdp.fully_shard(nn.Linear(4, 8, bias=False, device="meta"))
    weights = {"weight": torch.full((8, 4), 3.0)} if RANK == 0 else {}
    options = state_dict.StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    state_dict.set_model_state_dict(model, weights, options=options)
    assert (model.weight.device, model.weight.to_local().sum().item()) == (GPU, 24)


def uneven_inputs_with_a_sharded_optimizer():
    model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1, bias=False, device=GPU), device_ids=[RANK])
    nn.init.zeros_(model.module.weight)
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=1)
    with Join([model, optimizer], divide_by_initial_world_size=False):
        for _ in range(4 - RANK):
            optimizer.zero_grad()
            model(torch.ones(1)).sum().backward()
            optimizer.step()
    assert model.module.weight.item() == -4


def sequence_and_loss_parallel_under_fsdp2():
    torch.manual_seed(0)
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("data", "tensor"))
    model = nn.Sequential(nn.Embedding(8, 4), nn.LayerNorm(4), nn.Linear(4, 8)).cuda()
    tokens = torch.randint(8, (2, 4), device=GPU)
    expected = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    plan = {
        "0": parallel.RowwiseParallel(input_layouts=Replicate(), output_layouts=Shard(1)),
        "1": parallel.SequenceParallel(),
        "2": parallel.ColwiseParallel(input_layouts=Shard(1), use_local_output=False),
    }
    fsdp.fully_shard(parallel.parallelize_module(model, mesh["tensor"], plan), mesh=mesh["data"])
    with parallel.loss_parallel():
        loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
    torch.testing.assert_close(loss.full_tensor(), expected)
    hosts = dist.new_group(backend="gloo")
    dcp.async_save(model.state_dict(), checkpoint_id="saved", process_group=hosts).result()
    assert len(os.listdir("saved")) == 5


if __name__ == "__main__":
    torch.cuda.set_device(GPU)
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    dist.init_process_group("nccl", device_id=GPU, pg_options=options)
    pipeline()
    differentiable_collectives()
    hybrid_fsdp1_gathered_on_the_host()
    fsdp2_loaded_from_rank_0()
    uneven_inputs_with_a_sharded_optimizer()
    sequence_and_loss_parallel_under_fsdp2()
    dist.destroy_process_group()
