"""Where torch.distributed makes its groups and stores, and what DDP does with futures."""

from typing import Any

import torch.distributed as dist

from .registry import Hook

_C10D, _REDUCER = "torch.distributed.distributed_c10d", "torch._C._distributed_c10d:Reducer"
_GROUPS, _FUTURES = "simulated process groups", "completing futures in one order on all ranks"
_PUBLIC = ("torch.distributed",)

NEW_GROUP = Hook(f"{_C10D}:_new_process_group_helper", _GROUPS)
RENDEZVOUS = Hook(f"{_C10D}:rendezvous", _GROUPS)
DESTROY_GROUP = Hook(f"{_C10D}:destroy_process_group", "telling a loud stop from a hang", also_in=_PUBLIC)
OLD_SPLIT = Hook(f"{_C10D}:split_group", _GROUPS, also_in=(*_PUBLIC, "torch.distributed.device_mesh"))
OLD_BATCH = Hook(f"{_C10D}:batch_isend_irecv", _GROUPS, optional=True, also_in=_PUBLIC)
ATTACH_RECORDER = Hook(f"{_C10D}:_maybe_attach_flight_recorder", _GROUPS, since=(2, 16))
HAS_NCCL = Hook(f"{_C10D}:is_nccl_available", _GROUPS, also_in=_PUBLIC)
OPEN_STORE = Hook("torch.distributed.rendezvous:_create_c10d_store", "simulated stores")
TCP_STORE = Hook("torch.distributed.rendezvous:TCPStore", "simulated stores", also_in=_PUBLIC)
FILE_STORE = Hook("torch.distributed.rendezvous:FileStore", "simulated stores", also_in=_PUBLIC)
# A build of torch may lack either.
NEW_BACKEND = [
    Hook(f"torch.distributed:ProcessGroup{name}.__init__", "refusing real back ends", optional=True)
    for name in ("Gloo", "NCCL")
]
PICKLE_OBJECT = Hook(f"{_C10D}:_object_to_tensor", "following numbers that ranks send each other")
SYNC_BUFFERS = Hook("torch.nn.parallel:DistributedDataParallel._sync_buffers", "naming DDP's broadcasts")
LEND_WORK = Hook(f"{_REDUCER}._set_forward_pass_work_handle", _FUTURES)
GIVE_FUTURES = Hook(f"{_REDUCER}._install_post_backward_futures", _FUTURES)
WAIT_FOR_FUTURE = Hook("torch._C:Future.wait", _FUTURES)
POLL_FUTURE = Hook("torch._C:Future.done", _FUTURES)
# Each way to distribute a model makes one of these. `_State` is for `fully_shard` and `replicate`.
DISTRIBUTE_MODEL = [
    Hook(f"torch.{name}.__init__", "telling whether a job sets out to train", lazy=True)
    for name in """nn.parallel.distributed:DistributedDataParallel distributed._composable_state:_State
    distributed.fsdp.fully_sharded_data_parallel:FullyShardedDataParallel
    distributed.pipelining.stage:_PipelineStageBase""".split()
]


def supply_nccl(stand_in: Any) -> None:
    """For a CPU build of torch."""
    vars(dist).setdefault("ProcessGroupNCCL", stand_in)
