"""Who takes part in making a group, and when its communicator is made."""

import torch.distributed as dist
from probe import GPU, RANK, join, ones, rank_1_comes_after_rank_0, run
from torch.distributed.device_mesh import init_device_mesh


def is_bound():
    join()
    assert dist.group.WORLD.bound_device_id == GPU


def member_is_late(world="nccl", device=""):
    join(world, device_id=GPU if device else None)
    with rank_1_comes_after_rank_0():
        group = dist.new_group([0, 1], backend="nccl")
    dist.all_reduce(ones(), group=group)


def outsider_stays_away(world="nccl"):
    join(world)
    if RANK < 2:
        dist.all_reduce(ones(), group=dist.new_group([0, 1], backend="nccl"))


def local_synchronization():
    join()
    group = dist.new_group([0, 1], use_local_synchronization=True)
    if RANK < 2:
        dist.all_reduce(ones(), group=group)


def mesh_member_is_late():
    join()
    with rank_1_comes_after_rank_0():
        init_device_mesh("cuda", (2, 1))


def lazy_member_is_late():
    join()
    options = dist.ProcessGroupNCCL.Options()
    options.lazy_init = True
    with rank_1_comes_after_rank_0():
        group = dist.new_group([0, 1], pg_options=options)
    dist.all_reduce(ones(), group=group)


run(globals())
