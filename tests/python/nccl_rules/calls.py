"""Which communicator and stream a call uses, what it pairs with, and what is refused."""

import torch
import torch.distributed as dist
from probe import LARGE, RANK, SIZE, hosts_meet, join, ones, rank_1_comes_after_rank_0, run


def _is_refused(call, *args, **options):
    try:
        call(*args, **options)
    except (RuntimeError, TypeError, ValueError):
        return True
    return False


def refused_tensors():
    join()
    assert _is_refused(dist.all_reduce, ones(4).view(2, 2)[:, 0])
    assert torch.__version__ < "2.8" or _is_refused(dist.send, ones(4).view(2, 2)[:, 0], 1 - RANK)
    assert _is_refused(dist.all_reduce, ones(dtype=torch.int16))
    assert _is_refused(dist.all_reduce, ones().to_sparse())
    assert _is_refused(dist.all_reduce, ones(dtype=torch.bool), dist.ReduceOp.AVG)
    assert _is_refused(dist.all_reduce, ones(dtype=torch.int32), dist.ReduceOp.BAND)
    dist.all_reduce(ones(16).view(2, 2, 2, 2).contiguous(memory_format=torch.channels_last))


def refused_output():
    join()
    assert _is_refused(dist.all_gather_into_tensor, torch.ones(SIZE), ones())


def async_call_follows_its_stream():
    join()
    group = dist.new_group([0, 1])
    dist.all_reduce(ones(), group=group)
    if RANK == 0:
        dist.all_reduce(ones())
    dist.all_reduce(ones(), group=group, async_op=True).wait()
    if RANK == 1:
        torch.cuda.synchronize()
        dist.all_reduce(ones())


def second_recv_must_pass_the_first(backend="nccl"):
    join(backend)
    for sender in (1, 2):
        if RANK in (0, sender):
            dist.send(ones(), 0) if RANK else dist.recv(ones(), sender)
    if RANK == 0:
        works = [dist.irecv(ones(LARGE), sender) for sender in (1, 2)]
    if RANK == 2:
        dist.send(ones(LARGE), 0)
        torch.cuda.synchronize()
    hosts_meet()
    if RANK == 1:
        dist.send(ones(LARGE), 0)
    for work in works if RANK == 0 else ():
        work.wait()


def first_call_is_a_batch_of_some():
    join(warm=False)
    if RANK < 2:
        transfer = dist.P2POp(dist.irecv if RANK else dist.isend, ones(), 1 - RANK)
        dist.batch_isend_irecv([transfer])[0].wait()


def list_meets_flat_gather():
    join()
    if RANK == 0:
        dist.all_gather([ones(LARGE) for _ in range(SIZE)], ones(LARGE))
    else:
        dist.all_gather_into_tensor(ones(LARGE * SIZE), ones(LARGE))


def barrier_names_an_absent_gpu():
    join()
    dist.barrier(device_ids=[63])


def async_barrier_is_waited_for():
    join()
    dist.barrier()
    with rank_1_comes_after_rank_0():
        dist.barrier(async_op=True).wait()


def barrier_of_a_mixed_group():
    join("cpu:gloo,cuda:nccl")
    if RANK == 1:
        dist.barrier()
    work = dist.all_reduce(torch.ones(1), async_op=True)
    if RANK == 0:
        dist.barrier()
    work.wait()


run(globals())
