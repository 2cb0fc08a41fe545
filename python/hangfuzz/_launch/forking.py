"""Forks ranks at the engine's request, and leaves none behind however the engine ends."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable, Set
from pathlib import Path

from .._base.processes import die_with_parent
from .._rank import RankSpec, current
from .._rank.channel import Channel

_lists_of_children: dict[int, int] = {}  # By process.


def _read_spec(fields: list[str], descriptors: list[int]) -> RankSpec:
    rank, world_size, local_rank, local_size = map(int, fields[:4])
    is_launcher, may_snapshot, may_restart = (field == "1" for field in fields[4:7])
    place = rank, world_size, local_rank, local_size
    return RankSpec(
        is_launcher, *place, may_snapshot, may_restart, float(fields[7]), tuple(fields[8:]), *descriptors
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
                while _lists_of_children:
                    os.close(_lists_of_children.popitem()[1])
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


def end_descendants(spared: Set[int] = frozenset()) -> None:
    """Kills and reaps this process's children, and the orphans that they leave to it."""
    while left := children() - spared:
        for child in left:
            os.kill(child, signal.SIGKILL)
        for child in left:
            os.waitpid(child, 0)


def children() -> set[int]:
    """The list is kept open, since no file can be opened once the sandbox has gone with the engine."""
    me = os.getpid()
    with contextlib.suppress(OSError):  # Not every kernel has this file.
        if me not in _lists_of_children:
            _lists_of_children[me] = os.open(f"/proc/{me}/task/{me}/children", os.O_RDONLY)
        file = _lists_of_children[me]
        os.lseek(file, 0, os.SEEK_SET)
        return set(map(int, b"".join(iter(lambda: os.read(file, 1 << 16), b"")).split()))
    found = set()
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == me:
                found.add(int(status.parent.name))
    return found
