"""Makes calls that a back end may refuse, alike on all ranks. Rank 0 prints what became of each."""

import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, Op = dist.get_rank(), dist.ReduceOp
ones = torch.ones


def column():
    return ones(2, 2)[:, 0]


CALLS = {
    "column": lambda: dist.all_reduce(column()),
    "column broadcast": lambda: dist.broadcast(column(), 0),
    "column sent": lambda: dist.send(column(), 1) if rank == 0 else dist.recv(column(), 0),
    "column to all": lambda: dist.all_to_all_single(ones(2), column()),
    "int16": lambda: dist.all_reduce(ones(1, dtype=torch.int16)),
    "int16 broadcast": lambda: dist.broadcast(ones(1, dtype=torch.int16), 0),
    "int16 sent": lambda: (dist.recv if rank else dist.send)(ones(1, dtype=torch.int16), 1 - rank),
    "bool": lambda: dist.all_reduce(ones(1, dtype=torch.bool)),
    "bfloat16": lambda: dist.all_reduce(ones(1, dtype=torch.bfloat16)),
    "complex": lambda: dist.all_reduce(ones(1, dtype=torch.complex64)),
    "sparse": lambda: dist.all_reduce(ones(2).to_sparse()),
    "sparse maximum": lambda: dist.all_reduce(ones(2).to_sparse(), Op.MAX),
    "sparse reduce": lambda: dist.reduce(ones(2).to_sparse(), 0),
    "average": lambda: dist.all_reduce(ones(1), Op.AVG),
    "average of integers": lambda: dist.all_reduce(ones(1, dtype=torch.int64), Op.AVG),
    "bitwise floats": lambda: dist.all_reduce(ones(1), Op.BAND),
    "bitwise integers": lambda: dist.all_reduce(ones(1, dtype=torch.int32), Op.BOR),
    "short list": lambda: dist.all_gather([ones(1)], ones(1)),
    "other shapes": lambda: dist.all_gather([ones(2, 1), ones(2, 1)], ones(1, 2)),
    "uneven list": lambda: dist.all_gather([ones(1), ones(2)], ones(1 + rank)),
    "flat output": lambda: dist.all_gather_into_tensor(ones(4), ones(2)),
    "stacked output": lambda: dist.all_gather_into_tensor(ones(2, 2), ones(2)),
    "short output": lambda: dist.all_gather_into_tensor(ones(2), ones(2)),
    "scattered shapes": lambda: dist.reduce_scatter_tensor(ones(2), ones(2, 2)),
    "odd rows": lambda: dist.all_to_all_single(ones(3), ones(3)),
    "wrong splits": lambda: dist.all_to_all_single(ones(2), ones(2), [1, 2], [1, 2]),
}
if torch.__version__ < "2.8":
    del CALLS["scattered shapes"], CALLS["odd rows"]  # One aborts the process, and the other splits a number.

for name, call in CALLS.items():
    try:
        call()
        outcome = "accepted"
    except Exception as error:
        outcome = f"{type(error).__name__}: {str(error).splitlines()[0]}"
    if rank == 0:
        print(f"call {name}: {outcome}", flush=True)
# In torch 2.7, the group's destructor deadlocks with a worker that still needs the GIL to free a tensor.
time.sleep(0.5)
dist.destroy_process_group()
