"""Which timeout a call gets, and what follows when it is up."""

import contextlib
import time
from datetime import timedelta

import torch.distributed as dist
from probe import GPU, RANK, join, ones, rank_1_comes_after_rank_0, run

SHORT, LONG = timedelta(seconds=2), timedelta(minutes=5)


def _backend():
    return dist.group.WORLD._get_backend(GPU)


def _rank_1_is_late():
    time.sleep(4 * SHORT.seconds * RANK)


def default(backend, minutes):
    join(backend)
    assert _backend().options._timeout == timedelta(minutes=int(minutes))


def shortened(then=""):
    join()
    dist.distributed_c10d._set_pg_timeout(SHORT)
    if then == "restored":
        dist.distributed_c10d._set_pg_timeout(LONG)
    if then == "extended":
        dist.distributed_c10d._add_ephemeral_timeout_for_all_pgs(LONG)
    _rank_1_is_late()
    dist.all_reduce(ones())


def barriers_own():
    join()
    _rank_1_is_late()
    dist.barrier(timeout=SHORT)


def split_is_untimed():
    join()
    dist.distributed_c10d._set_pg_timeout(SHORT)
    _rank_1_is_late()
    dist.new_group([0, 1])


def expired_wait_is_caught():
    join()
    _rank_1_is_late()
    with contextlib.suppress(RuntimeError):
        dist.all_reduce(ones(), async_op=True).wait(SHORT)
    time.sleep(SHORT.seconds)


def destroying_waits():
    join()
    group = dist.new_group([0, 1])
    dist.all_reduce(ones(), group=group)
    with rank_1_comes_after_rank_0():
        dist.all_reduce(ones(), group=group, async_op=True)
        dist.destroy_process_group(group)


run(globals())
