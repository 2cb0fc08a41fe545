"""Forks ranks at the engine's request, and leaves none behind however the engine ends."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .._script.lifetime import die_with_parent
from .wire import Channel


@dataclass(frozen=True)
class Birth:
    """What a forked process is to be."""

    is_launcher: bool
    rank: int
    world_size: int
    local_rank: int
    local_size: int
    socket: int
    payloads: int
    log: int
    restarts: int = 0


def serve(channel: Channel, locate: Callable[[str], tuple[str, int]]) -> Birth | list[str]:
    """Returns a Birth in each new child. In this process it returns any request that is not its own."""
    while True:
        request, descriptors = channel.receive_with_descriptors()
        verb, *fields = request
        if verb == "fork":
            child = os.fork()
            if child == 0:
                os.setpgid(0, 0)
                die_with_parent(signal.SIGKILL)
                channel.close()
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                rank, world_size, local_rank, local_size = map(int, fields[1:])
                return Birth(fields[0] == "1", rank, world_size, local_rank, local_size, *descriptors)
            os.setpgid(child, child)
            for descriptor in descriptors:
                os.close(descriptor)
            channel.send(child)
        elif verb == "status":
            ended = os.waitid(os.P_PID, int(fields[0]), os.WEXITED | os.WNOWAIT)
            assert ended is not None
            channel.send(ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status)
        elif verb == "locate":
            channel.send(*locate(fields[0]))
        else:
            return request


def end_descendants() -> None:
    """Kills and reaps this process's children, and the orphans that they leave to it."""
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _children() -> list[int]:
    me = os.getpid()
    with contextlib.suppress(FileNotFoundError):  # Not every kernel has this file.
        return [int(child) for child in Path(f"/proc/{me}/task/{me}/children").read_text().split()]
    children = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == me:
                children.append(int(status.parent.name))
    return children
