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
from collections.abc import Iterator
from pathlib import Path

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


@functools.cache
def campaign(
    runs: int, ranks: int = 2, backend: str = "nccl", jobs: int = 1, documents: int = 0, snapshots: int = 1
) -> float:
    settings = ["-n", ranks, "--backend", backend, "--jobs", jobs, "--runs", runs]
    command = [options.program, "fuzz", *settings, JOB.name, "--documents", documents]
    return measure(command, HANGFUZZ_SNAPSHOTS=str(snapshots))[0]


def one_more_run(fewer: int, more: int, **settings: int | str) -> float:
    return (campaign(more, **settings) - campaign(fewer, **settings)) / (more - fewer)


def beside_torchrun() -> Iterator[Row]:
    campaign(1)  # So that neither side is the first to read torch from the disk.
    for ranks, runs, target in ((2, 41, 50), (8, 13, 30)):
        theirs = torchrun(ranks)
        for backend, name in (("gloo", "no GPU"), ("nccl", "simulated GPUs")):
            ours = one_more_run(1, runs, ranks=ranks, backend=backend)
            yield (
                f"One more run of 20 steps, {ranks} ranks, {name}",
                f"{ours:.3f} s",
                f"torchrun with Gloo, {theirs:.1f} s",
                f"{theirs / ours:.0f}x faster",
                f"at least {target}x",
                theirs / ours >= target,
            )


def as_ranks_grow() -> Iterator[Row]:
    """The large jobs run once, so the start-up that a campaign pays once is taken off their time."""
    small = one_more_run(1, 9, ranks=8, snapshots=0)
    start_up = campaign(1, ranks=8, snapshots=0) - small
    for ranks, gibibytes in ((64, 2), (256, 8)):
        seconds, peak = measure([options.program, "run", "-n", ranks, JOB.name], weigh=True)
        if ranks == 256:
            large, usual = (seconds - start_up) / ranks / 20, small / 8 / 20
            yield (
                f"A rank's step, {ranks} ranks",
                f"{large * 1e3:.1f} ms",
                f"8 ranks, {usual * 1e3:.1f} ms",
                f"{large / usual:.2f}x the cost",
                "at most 2x",
                large <= 2 * usual,
            )
        memory = f"{peak / GIB:.2f} GiB"
        yield f"Memory, {ranks} ranks", memory, "", "", f"at most {gibibytes} GiB", peak <= gibibytes * GIB


def with_two_jobs() -> Iterator[Row]:
    """Workers take runs in blocks of ten, so in the shorter campaign each has started."""
    one, two = (1 / one_more_run(21, runs, jobs=jobs) for jobs, runs in ((1, 101), (2, 181)))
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
    first = campaign(1, documents=documents)
    ours = (campaign(41, documents=documents) - first) / 40
    plain = campaign(2, documents=documents, snapshots=0) - first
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
