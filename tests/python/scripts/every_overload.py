"""Calls each overload that torch declares for a collective, on a group and its back ends, on two ranks."""

import itertools
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from pybind_signatures import overloads_of
from torch._C import _distributed_c10d as native

dist.init_process_group("cpu:gloo,cuda:nccl")
rank, world = dist.get_rank(), dist.group.WORLD
torch.cuda.set_device(rank)
MINUTE = timedelta(minutes=1)


def operands_of(name, device, root, is_max):
    """The operands of a collective, and the values that the first must then hold (None for any)."""

    def of(*values):
        return torch.tensor(values, device=device)

    name = name.removesuffix("_coalesced").removesuffix("_sparse")
    own, total = rank + 1, 2 if is_max else 3
    if name in ("allreduce", "reduce"):
        return [of(own)], [total] if name == "allreduce" or rank == root else None
    if name == "broadcast":
        return [of(own)], [root + 1]
    if "gather" in name:
        output = [of(0), of(0)] if name in ("gather", "allgather") else of(0, 0)
        return [output, of(own)], [1, 2] if "all" in name or rank == root else None
    if name == "scatter":
        return [of(0), [of(own), of(own * 10)]], [(root + 1) * 10**rank]
    if "reduce_scatter" in name:
        parts = [of(own), of(own * 10)]
        return [of(0), parts if name == "reduce_scatter" else torch.cat(parts)], [total * 10**rank]
    if name == "alltoall":
        return [[of(0), of(0)], [of(own), of(own * 10)]], [10**rank, 2 * 10**rank]
    if name in ("alltoall_base", "all_to_all_single"):
        return [of(0, 0), of(own, own * 10), [1, 1], []], [10**rank, 2 * 10**rank]
    assert name == "barrier", name
    return [], None


def depth_of(operand):
    return 1 + depth_of(operand[0]) if isinstance(operand, list) else 0


def option_for(parameter):
    if parameter.name != "opts":
        return {"op": dist.ReduceOp.MAX, "root": 1, "timeout": MINUTE}[parameter.name]
    opts = getattr(native, parameter.type.rpartition(".")[2])()
    for field, value in (("reduceOp", dist.ReduceOp.MAX), ("rootRank", 1), ("timeout", MINUTE)):
        if hasattr(opts, field):
            setattr(opts, field, value)
    return opts


def check(owner, name, parameters, device, by_name):
    names = {parameter.name for parameter in parameters}
    root, is_max = int(bool(names & {"opts", "root"})), bool(names & {"opts", "op"})
    operands, expected = operands_of(name, device, root, is_max)
    arguments = []
    for parameter, operand in zip(parameters, operands, strict=False):
        if name == "allgather_coalesced" and not arguments:
            operand = [[part] for part in operand]
        while "Tensor" in parameter.type and depth_of(operand) < parameter.type.count("["):
            operand = [operand]
        arguments.append(operand)
    arguments += map(option_for, parameters[len(operands) :])
    if by_name:
        work = getattr(owner, name)(
            **{each.name: value for each, value in zip(parameters, arguments, strict=True)}
        )
    else:
        work = getattr(owner, name)(*arguments)
    work.wait()
    if expected is not None:
        found = torch.cat(operands[0]) if isinstance(operands[0], list) else operands[0]
        assert found.tolist() == expected, (type(owner).__name__, name, names, found)


def collectives():
    checked = 0
    for owner, real, device in (
        (world, native.ProcessGroup, "cuda"),
        (world._get_backend(torch.device("cpu")), native.ProcessGroupGloo, "cpu"),
        (
            world._get_backend(torch.device("cuda")),
            getattr(native, "ProcessGroupNCCL", native.Backend),
            "cuda",
        ),
    ):
        for name in dir(real):
            documented = not name.startswith("__") and callable(getattr(real, name))
            overloads = overloads_of(real, name) if documented and getattr(real, name).__doc__ else []
            takes_options = any(each.name == "opts" for each in itertools.chain(*overloads))
            if takes_options and name not in ("split", "split_group", "merge", "reconfigure"):
                for parameters, by_name in itertools.product(overloads, (False, True)):
                    check(owner, name, parameters, device, by_name)
                    check(owner, name, [each for each in parameters if not each.has_default], device, by_name)
                    checked += 1
    assert checked > 100


def transfers():
    value = torch.tensor([rank])
    if rank == 0:
        world.send(tensors=[value], dstRank=1, tag=3).wait()
    else:
        work = world._get_backend(torch.device("cpu")).recv(tensors=[value], srcRank=0, tag=3)
        assert work.wait(timeout=MINUTE) and work._source_rank() == 0
    assert value.item() == 0
    assert world.allreduce(value).get_future_result().wait() == 0


def fails_after(seconds, call):
    began = time.monotonic()
    try:
        call()
    except dist.DistError:
        assert round(time.monotonic() - began) == seconds
    else:
        raise AssertionError("it did not time out")


def timeouts():
    side = dist.new_group(backend="gloo", timeout=3 * MINUTE)
    side.monitored_barrier()
    side._get_backend(torch.device("cpu")).monitored_barrier(wait_all_ranks=True)
    opts = dist.BarrierOptions()
    opts.timeout = MINUTE
    if rank == 0:
        fails_after(180, side.monitored_barrier)
        fails_after(60, lambda: side.monitored_barrier(timeout=MINUTE))
        fails_after(60, lambda: dist.TCPStore("localhost", 1234, 2, True, MINUTE))
        fails_after(60, side.barrier(opts).wait)
    dist.barrier()
    if rank == 1:
        side.barrier().wait()


def stores():
    keys = dist.TCPStore("localhost", 1235, 2, rank == 0, MINUTE, True, use_libuv=False)
    assert (keys.host, keys.port, keys.timeout, keys.libuvBackend) == ("localhost", 1235, MINUTE, False)
    if hasattr(keys, "barrier"):
        time.sleep(10 * rank)
        keys.add("arrived", 1)
        keys.barrier("all", 2)
        assert keys.get("arrived") == b"2"


for part in (collectives, transfers, timeouts, stores):
    part()
print(f"rank {rank} checked every overload")
