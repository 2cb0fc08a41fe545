"""Hangs several small jobs on real Gloo, and dumps each rank's Flight Recorder in both forms.

python hanging_jobs.py FOLDER     writes FOLDER/JOB/{pickle,json}/rank_N
"""

import json
import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path

import torch
import torch._dynamo  # DDP imports it; once here is quicker than once in each rank.
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

c10d = torch._C._distributed_c10d


def evaluates_alone(rank, last_call):
    model = DistributedDataParallel(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)))
    for _ in range(3):
        model(torch.randn(4, 2)).sum().backward()
    last_call()
    if rank == 0:
        with torch.no_grad():
            model(torch.randn(4, 2))  # evaluates
    dist.barrier()  # waits for the evaluation


def stalls(rank, last_call):
    for _ in range(30):
        dist.all_reduce(torch.ones(4))
    last_call()
    if rank != 1:
        dist.all_reduce(torch.ones(4))  # lacks rank 1


def confuses_a_subgroup(rank, last_call):
    pair = dist.new_group([1, 2])
    value = torch.ones(4)
    dist.barrier()
    last_call()
    if rank == 1:
        dist.all_reduce(value, group=pair)  # reduces in the pair
    if rank == 2:
        dist.barrier(group=pair)  # waits in the pair
    dist.all_reduce(value)


def sends_in_a_ring(rank, last_call):
    """After every kind of call, none of which may be taken for the cause."""
    one, parts = torch.ones(2), [torch.ones(2) for _ in range(3)]
    dist.reduce(one, dst=1)
    dist.all_gather(parts, one)
    dist.gather(one, parts if rank == 1 else None, dst=1)
    dist.scatter(one, parts if rank == 2 else None, src=2)
    dist.reduce_scatter_tensor(one, torch.ones(6))
    dist.all_to_all_single(torch.ones(6), torch.ones(3 * (rank + 1)), [1, 2, 3], [rank + 1] * 3)
    dist.all_gather_object([None] * 3, "x" * rank)
    if rank > 0:
        dist.send(one, 0)
    else:
        dist.recv(one)
        dist.recv(one)
    dist.barrier()
    last_call()
    dist.send(one, (rank + 1) % 3)  # sends first


# Each job, with its number of ranks, the length of its ring buffers, and the ranks that end in no call.
JOBS = [(evaluates_alone, 2, 2000, []), (stalls, 3, 8, [1]), (confuses_a_subgroup, 3, 2000, [])]
if hasattr(c10d, "FlightRecorderHook"):  # Before it, Gloo's sends were not recorded.
    JOBS.append((sends_in_a_ring, 3, 2000, []))


def run_rank(job, rank, world_size, ring, idle, folder, all_dumped):
    os.environ["TORCH_FR_BUFFER_SIZE"] = str(ring)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=world_size)
    entries_before = []
    thread = threading.Thread(target=job, args=(rank, lambda: entries_before.append(last_id())), daemon=True)
    thread.start()
    while not (entries_before and (rank in idle or last_id() > entries_before[0])):
        time.sleep(0.05)
    # A finished call is marked from another thread, a moment later.
    while any(not entry["retired"] and entry["record_id"] <= entries_before[0] for entry in entries()):
        time.sleep(0.05)
    (folder / "pickle" / f"rank_{rank}").write_bytes(c10d._dump_fr_trace())
    (folder / "json" / f"rank_{rank}").write_bytes(c10d._dump_fr_trace_json())
    all_dumped.wait()
    os._exit(0)


def entries():
    return json.loads(c10d._dump_fr_trace_json()).get("entries", [])


def last_id():
    return entries()[-1]["record_id"]


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    context = multiprocessing.get_context("fork")
    for job, world_size, ring, idle in JOBS:
        folder = Path(sys.argv[1]).resolve() / job.__name__
        for form in ("pickle", "json"):
            (folder / form).mkdir(parents=True)
        all_dumped = context.Barrier(world_size)
        ranks = [
            context.Process(
                target=run_rank, args=(job, rank, world_size, ring, idle, folder, all_dumped), daemon=True
            )
            for rank in range(world_size)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(timeout=200)
            if process.exitcode != 0:
                sys.exit(f"a rank of {job.__name__} failed")


if __name__ == "__main__":
    main()
