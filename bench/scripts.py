"""A PyTorch script under hangfuzz, beside torchrun with Gloo and beside itself. It needs an idle machine.

"One more run" is the difference between the wall times of two campaigns, divided by the runs that the longer
one adds. All kinds of variation are on. Memory is the peak of the proportional set size (PSS), summed over
hangfuzz and every process below it.
"""

import argparse
import contextlib
import functools
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ddp_job

ROOT = Path(__file__).resolve().parents[1]
JOB = Path(ddp_job.__file__).resolve()
SET_UP_SECONDS = 5
GIB = 1 << 30

Row = tuple[str, str, str, str, str, bool | None]


def family_of(root: int) -> set[int]:
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(status.parent.name)] = int(status.read_text().rpartition(")")[2].split()[1])
    family = {root}
    while more := {child for child, parent in parents.items() if parent in family} - family:
        family |= more
    return family


def proportional_bytes(process: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"^Pss: *(\d+) kB", Path(f"/proc/{process}/smaps_rollup").read_text(), re.M):
            return int(found[1]) << 10
    return 0


def measure(command: list[object], weigh: bool = False, **variables: str) -> tuple[float, int]:
    """Seconds and, if asked for, the peak of memory in bytes. The command must succeed."""
    samples, ended = [0], threading.Event()

    def sample() -> None:
        while not ended.wait(1):
            samples.append(sum(map(proportional_bytes, family_of(process.pid))))

    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(JOB, folder)
        started = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env={**os.environ, "HANGFUZZ_PYTHON": sys.executable, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if weigh:
            threading.Thread(target=sample, daemon=True).start()
        output, _ = process.communicate()
        seconds = time.monotonic() - started
        ended.set()
    if process.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output[-2000:]}")
    return seconds, max(samples)


def torchrun(ranks: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node", ranks, "--master-addr", "127.0.0.1", "--master-port", port]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, JOB.name]
    return measure(command, CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo")[0]


def campaign(
    runs: int, ranks: int = 2, backend: str = "nccl", jobs: int = 1, documents: int = 0, snapshots: int = 1
) -> float:
    settings = ["-n", ranks, "--backend", backend, "--jobs", jobs, "--runs", runs]
    command = [options.program, "fuzz", *settings, JOB.name, "--documents", documents]
    return measure(command, HANGFUZZ_SNAPSHOTS=str(snapshots))[0]


def best_in_turn(*works: Callable[[], float], tries: int = 3) -> list[float]:
    """Whatever else the machine does can only slow one down."""
    return [min(times) for times in zip(*([work() for work in works] for _ in range(tries)), strict=True)]


def campaigns(*lengths: int, **settings: Any) -> list[Callable[[], float]]:
    return [functools.partial(campaign, runs, **settings) for runs in lengths]


def beside_torchrun() -> Iterator[Row]:
    for ranks, more, target in ((2, 40, 50), (8, 12, 30)):
        theirs, *times = best_in_turn(
            functools.partial(torchrun, ranks),
            *campaigns(1, 1 + more, ranks=ranks, backend="gloo"),
            *campaigns(1, 1 + more, ranks=ranks, backend="nccl"),
        )
        for name, (short, long) in (("no GPU", times[:2]), ("simulated GPUs", times[2:])):
            ours = (long - short) / more
            yield (
                f"One more run of 20 steps, {ranks} ranks, {name}",
                f"{ours:.3f} s",
                f"torchrun with Gloo, {theirs:.1f} s",
                f"{theirs / ours:.1f}x faster",
                f"at least {target}x",
                theirs / ours >= target,
            )


def run_once(ranks: int, weigh: bool = False) -> tuple[float, int]:
    return measure([options.program, "run", "-n", ranks, JOB.name], weigh)


def as_ranks_grow() -> Iterator[Row]:
    for ranks, gibibytes in ((64, 2), (256, 8)):
        _, peak = run_once(ranks, weigh=True)  # Not timed, since weighing slows it down.
        memory = f"{peak / GIB:.2f} GiB"
        yield f"Memory, {ranks} ranks", memory, "", "", f"at most {gibibytes} GiB", peak <= gibibytes * GIB
    short, long, once = best_in_turn(
        *campaigns(1, 9, ranks=8, snapshots=0), lambda: run_once(256)[0], tries=2
    )
    small = (long - short) / 8
    start_up = short - small  # A campaign pays it once, so it is taken off the large job too.
    large, usual = (once - start_up) / 256 / 20, small / 8 / 20
    yield (
        "A rank's step, 256 ranks",
        f"{large * 1e3:.1f} ms",
        f"8 ranks, {usual * 1e3:.1f} ms",
        f"{large / usual:.2f}x the cost",
        "at most 2x",
        large <= 2 * usual,
    )


def with_two_jobs() -> Iterator[Row]:
    """Workers take runs in blocks of ten, so in the shorter campaign each has started."""
    times = best_in_turn(*campaigns(21, 141, jobs=1), *campaigns(21, 141, jobs=2))
    one, two = 120 / (times[1] - times[0]), 120 / (times[3] - times[2])
    ratio = f"{two / one:.2f}x"
    yield (
        "`--jobs 2`",
        f"{two:.1f} runs/s",
        f"`--jobs 1`, {one:.1f} runs/s",
        ratio,
        "at least 1.8x",
        two >= 1.8 * one,
    )


def with_a_long_set_up() -> Iterator[Row]:
    started = time.process_time()
    ddp_job.count_words(5000)
    documents = round(5000 * SET_UP_SECONDS / (time.process_time() - started))
    times = best_in_turn(
        *campaigns(1, 41, documents=documents), *campaigns(1, 3, documents=documents, snapshots=0), tries=1
    )
    ours, plain = (times[1] - times[0]) / 40, (times[3] - times[2]) / 2
    yield (
        f"One more run, 2 ranks with {SET_UP_SECONDS} s of set-up each",
        f"{ours:.3f} s",
        f"`HANGFUZZ_SNAPSHOTS=0`, {plain:.1f} s",
        f"{plain / ours:.0f}x faster",
        "",
        None,
    )


PARTS = {
    "torchrun": beside_torchrun,
    "ranks": as_ranks_grow,
    "jobs": with_two_jobs,
    "set-up": with_a_long_set_up,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--program", type=os.path.abspath, default=str(ROOT / "build/bin/hangfuzz"))
    options = parser.parse_args()
    print("| Work | hangfuzz | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    for part in options.only:
        for *cells, is_met in PARTS[part]():
            print("|", " | ".join([*cells, {True: "yes", False: "no", None: ""}[is_met]]), "|", flush=True)
