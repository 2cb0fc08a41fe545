"""Where NCCL holds a host to connect, and where a variable makes it wait."""

import torch
import torch.distributed as dist
from probe import GPU, RANK, join, ones, rank_1_comes_after_rank_0, run


def collective(which="first"):
    join(warm=which != "first", device_id=GPU)
    with rank_1_comes_after_rank_0():
        dist.all_reduce(ones(), async_op=True).wait()


def _transfer(sender):
    dist.send(ones(), 1 - RANK) if sender == RANK else dist.recv(ones(), sender)


def send_after_one_from(sender):
    join(device_id=GPU)
    _transfer(int(sender))
    with rank_1_comes_after_rank_0():
        _transfer(0)
        torch.cuda.synchronize()


def gather_after_all_reduce():
    join(device_id=GPU)
    with rank_1_comes_after_rank_0():
        dist.gather(ones(), [ones(), ones()] if RANK else None, dst=1)


def kernel_must_pass_a_queued_one():
    join(device_id=GPU)
    other = dist.new_group([0, 1])
    dist.all_reduce(ones(), group=other)
    if RANK == 1:
        dist.all_reduce(ones(), group=other)
        torch.cuda.synchronize()
    works = [dist.all_reduce(ones(), async_op=True) for _ in range(2)]
    if RANK == 0:
        works.append(dist.all_reduce(ones(), group=other, async_op=True))
    for work in works:
        work.wait()


run(globals())
