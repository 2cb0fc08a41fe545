"""Forks ranks at the engine's request."""

from __future__ import annotations

import ctypes
import os
import re
import signal
from collections.abc import Callable
from pathlib import Path

from .._base.processes import die_with_parent
from .._rank import RankSpec, current
from .._rank.channel import Channel
from .._rank.job import Trial
from . import descendants

_MADV_COLLAPSE = 25
_HUGE_PAGE = 2 << 20
_HEAP = re.compile(r"^(\w+)-(\w+) rw-p 0+ 00:00 0 *(?:\[heap\])?$", re.MULTILINE)


def _read_spec(fields: list[str], descriptors: list[int]) -> RankSpec:
    rank, world_size, local_rank, local_size = map(int, fields[:4])
    is_launcher, may_snapshot, may_restart = (field == "1" for field in fields[4:7])
    place = rank, world_size, local_rank, local_size
    restarted_at, trial, planned = float(fields[7]), Trial(fields[8]), tuple(fields[9:])
    socket, payloads, log = descriptors
    return RankSpec(
        is_launcher, *place, may_snapshot, may_restart, restarted_at, planned, socket, payloads, log, trial
    )


def _fork_fresh(spec: RankSpec) -> int:
    current().forking.emit(spec)
    return os.fork()


def serve(channel: Channel, fork: Callable[[RankSpec], int] = _fork_fresh) -> RankSpec | list[str]:
    """Returns a RankSpec in each new child. In this process it returns any request that is not its own."""
    while True:
        request, descriptors = channel.receive_with_descriptors()
        verb, *fields = request
        if verb == "fork":
            spec = _read_spec(fields, descriptors)
            child = fork(spec)
            if child == 0:
                os.setpgid(0, 0)
                die_with_parent(signal.SIGKILL)
                channel.close()
                descendants.close_lists()
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                return spec
            os.setpgid(child, child)
            for descriptor in descriptors:
                os.close(descriptor)
            channel.send(child)
        elif verb == "status":
            ended = os.waitid(os.P_PID, int(fields[0]), os.WEXITED | os.WNOWAIT)
            assert ended is not None
            channel.send(ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status)
        elif verb == "locate":
            channel.send(*current().sites.line_in_dump(fields[0]))
        else:
            return request


def gather_heap() -> None:
    """Moves this process's memory into huge pages, where Linux allows, so that a fork has less to copy."""
    advise = ctypes.CDLL(None).madvise
    for first, last in _HEAP.findall(Path("/proc/self/maps").read_text()):
        start = -(-int(first, 16) // _HUGE_PAGE) * _HUGE_PAGE
        for page in range(start, int(last, 16) - _HUGE_PAGE + 1, _HUGE_PAGE):
            advise(ctypes.c_void_p(page), ctypes.c_size_t(_HUGE_PAGE), _MADV_COLLAPSE)
