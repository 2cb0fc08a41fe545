"""Checks the value of every call of torch.distributed, on three ranks. It passes on real Gloo too."""

import datetime
import os
import threading
import time

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh

nccl = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if nccl else torch.device("cpu")
if nccl:
    torch.cuda.set_device(device)
dist.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", device_id=device if nccl else None)
rank, size = dist.get_rank(), dist.get_world_size()
assert size == 3
left, right = (rank - 1) % size, (rank + 1) % size


def of(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=device)


def reductions():
    for op, expected in (("SUM", 6), ("PRODUCT", 6), ("MIN", 1), ("MAX", 3)):
        for dtype in (torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.uint8):
            value = of(rank + 1, dtype=dtype)
            dist.all_reduce(value, getattr(dist.ReduceOp, op))
            assert value.item() == expected
    value = of(rank + 2j, dtype=torch.complex64)
    dist.all_reduce(value)
    assert value.item() == 3 + 6j
    value = of(rank)
    dist.reduce(value, dst=2)
    assert rank != 2 or value.item() == 3
    part = of(0)
    dist.reduce_scatter(part, [of(rank * place) for place in range(size)])
    assert part.item() == 3 * rank
    assert functional.all_reduce(of(rank), "sum", dist.group.WORLD).tolist() == [3]


def movements():
    value = of(rank, rank)
    dist.broadcast(value, src=1)
    assert value.tolist() == [1, 1]
    parts = [of(0) for _ in range(size)]
    dist.all_gather(parts, of(rank))
    assert torch.cat(parts).tolist() == [0, 1, 2]
    dist.gather(of(rank * 2), parts if rank == 1 else None, dst=1)
    assert rank != 1 or torch.cat(parts).tolist() == [0, 2, 4]
    value = of(0)
    dist.scatter(value, [of(7), of(8), of(9)] if rank == 0 else None, src=0)
    assert value.item() == 7 + rank
    received = torch.zeros(size * (rank + 1), device=device)
    dist.all_to_all_single(received, of(*[rank] * 6), [rank + 1] * size, [1, 2, 3])
    assert received.tolist() == [source for source in range(size) for _ in range(rank + 1)]


def objects():
    gathered = [None] * size
    dist.all_gather_object(gathered, "x" * rank)
    assert gathered == ["", "x", "xx"]
    box = [{"from": rank}]
    dist.broadcast_object_list(box, src=2)
    assert box == [{"from": 2}]


def transfers():
    incoming = of(-1)
    batch = [dist.P2POp(dist.isend, of(rank), right), dist.P2POp(dist.irecv, incoming, left)]
    for request in dist.batch_isend_irecv(batch):
        request.wait()
    assert incoming.item() == left
    on_host = torch.tensor([rank])
    if rank == 0:
        assert sorted((dist.recv(on_host), on_host.item()) for _ in range(2)) == [(1, 1), (2, 2)]
    else:
        dist.send(on_host, 0)


def asynchrony():
    value = of(1)
    work = dist.all_reduce(value, async_op=True)
    while not work.is_completed():
        time.sleep(0.01)
    work.wait()
    future = dist.all_reduce(value, async_op=True).get_future().then(lambda done: done.value()[0] + 1)
    assert future.wait().item() == 10
    on_host = torch.ones(1)
    thread = threading.Thread(target=dist.all_reduce, args=(on_host,))
    thread.start()
    thread.join()
    assert on_host.item() == 3


def running_ahead():
    """Rank 0 must go on past two calls, the second fed by the first, before the others come to them."""
    store, value = dist.distributed_c10d._get_default_store(), of(rank)
    if rank != 0:
        store.wait(["launched"])
    dist.all_reduce(value)
    doubled = value * 2
    dist.all_reduce(doubled)
    store.set("launched", "yes")
    assert doubled.item() == 18


def groups():
    pair, value = dist.new_group([0, 2]), of(rank)
    if rank != 1:
        dist.broadcast(value, src=2, group=pair)
        assert value.item() == 2 and dist.get_rank(pair) == rank // 2
    mesh, value = init_device_mesh(device.type, (1, 3), mesh_dim_names=("a", "b")), of(1)
    dist.all_reduce(value, group=mesh["a"].get_group())
    dist.all_reduce(value, group=mesh["b"].get_group())
    assert value.item() == 3
    dist.monitored_barrier(dist.new_group(backend="gloo"), timeout=datetime.timedelta(seconds=60))


def store():
    keys = dist.distributed_c10d._get_default_store()
    keys.set(f"bytes {rank}", bytes([0, 255, 92, rank]))
    assert keys.get(f"bytes {left}") == bytes([0, 255, 92, left])
    keys.add("count", 2)
    dist.barrier()
    assert keys.get("count") == b"6" and not keys.check(["absent"])
    assert keys.compare_set("first", "", str(rank)) == keys.get("first")


for check in (reductions, movements, objects, transfers, asynchrony, groups, store):
    check()
if nccl:
    running_ahead()
dist.barrier()
print(f"rank {rank} checked every call")
dist.destroy_process_group()
