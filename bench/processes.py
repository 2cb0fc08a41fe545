"""Runs a command, and measures it together with every process below it."""

import contextlib
import ctypes
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[1] / "build/bin/hangfuzz"
_PR_SET_CHILD_SUBREAPER = 36
_LOOK_EVERY, _WEIGH_EVERY = 0.05, 1.0


@dataclass(frozen=True)
class Usage:
    status: int
    output: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # Of the summed proportional set size (PSS), if it was asked for.
    was_stopped: bool


def _family_of(root: int) -> set[int]:
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(status.parent.name)] = int(status.read_text().rpartition(")")[2].split()[1])
    family = {root}
    while more := {child for child, parent in parents.items() if parent in family} - family:
        family |= more
    return family


def _proportional_bytes(process: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"^Pss: *(\d+) kB", Path(f"/proc/{process}/smaps_rollup").read_text(), re.M):
            return int(found[1]) << 10
    return 0


def cpu_seconds_so_far() -> float:
    """Of the command that is being measured."""
    ticks = 0
    for process in _family_of(os.getpid()) - {os.getpid()}:
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(
    command: Sequence[object],
    folder: Path,
    variables: Mapping[str, str] = {},
    weigh: bool = False,
    until: Callable[[], bool] = lambda: False,
) -> Usage:
    """It is interrupted, as by Ctrl-C, once `until` holds. A process measures one command at a time."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # So that orphans are counted too.
    environment = {"HANGFUZZ_PYTHON": sys.executable, **os.environ, **variables}
    started, earlier, peak, weighed, is_stopped = time.monotonic(), _children_seconds(), 0, 0.0, False
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log
        )
        while process.poll() is None:
            time.sleep(_LOOK_EVERY)
            if weigh and time.monotonic() > weighed + _WEIGH_EVERY:
                peak, weighed = (
                    max(peak, sum(map(_proportional_bytes, _family_of(process.pid)))),
                    time.monotonic(),
                )
            if not is_stopped and (is_stopped := until()):
                process.send_signal(signal.SIGINT)
        seconds = time.monotonic() - started
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        log.seek(0)
        return Usage(process.returncode, log.read(), seconds, _children_seconds() - earlier, peak, is_stopped)
