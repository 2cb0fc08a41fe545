"""What a search of a script costs, in CPU seconds of all its processes, at two ranks and with one job.

"One more run" is the difference between two searches, divided by the runs that the longer one adds.
Memory is the peak of the summed proportional set size (PSS).
"""

import argparse
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from processes import PROGRAM, Usage, measure

BENCH = Path(__file__).resolve().parent
RUNS = 40
TRAINER = ["--whole", "trainer_job.py", "--steps", 100]
LLAMA = ["--shrink-model", "--steps", 40, "train.py"]


def in_copy(command: list[object], variables: Mapping[str, str] = {}) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(BENCH.parent / "examples/llama", folder, dirs_exist_ok=True)
        for job in ("ddp_job.py", "trainer_job.py"):
            shutil.copy(BENCH / job, folder)
        usage = measure(command, Path(folder), variables, weigh=True)
    if usage.status != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{usage.output[-2000:]}")
    return usage


def search(runs: int, job: list[object], spares_steps: bool = True) -> Usage:
    words = ["fuzz", "--jobs", 1, "--runs", runs, *["--no-rejoin"] * (not spares_steps), *job]
    return in_copy([PROGRAM, *words], {"HANGFUZZ_SNAPSHOTS": f"{spares_steps:d}"})


def torchrun(job: list[object]) -> Usage:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, *job]
    return in_copy(command, {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"})


def show(work: str, ours: float, peer: str, theirs: float, memory: Usage) -> None:
    cells = work, f"{ours:.2f} s", f"{peer}, {theirs:.2f} s", f"{ours / theirs:.2f}"
    print("|", " | ".join(cells), f"| {memory.peak_bytes / 2**30:.2f} GiB |", flush=True)


def of_ddp(steps: int) -> None:
    job: list[object] = ["ddp_job.py", "--steps", steps]
    ours, work = search(RUNS, ["--whole", *job]), f"{RUNS} runs of {steps} DDP steps"
    show(work, ours.cpu_seconds, "One `hangfuzz run`", in_copy([PROGRAM, "run", *job]).cpu_seconds, ours)
    show(work, ours.cpu_seconds, "One run by torchrun on Gloo", torchrun(job).cpu_seconds, ours)


def of_one_more_run(name: str, job: list[object]) -> None:
    """The second run is the first after the surveys, which both sides make alike."""
    first, ours, whole = search(2, job), search(RUNS, job), search(RUNS, job, spares_steps=False)
    each, each_whole = ((usage.cpu_seconds - first.cpu_seconds) / (RUNS - 2) for usage in (ours, whole))
    show(f"One more run of {name}", each, "No snapshots and no rejoining", each_whole, ours)


PARTS = {
    "ddp": lambda: of_ddp(200),
    "long-ddp": lambda: of_ddp(2000),
    "trainer": lambda: of_one_more_run("100 Trainer steps", TRAINER),
    "7b": lambda: of_one_more_run("40 steps of the 7B example", LLAMA),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    os.environ |= {"WANDB_MODE": "disabled", "HF_HUB_OFFLINE": "1"}
    print("| Work | hangfuzz | Beside | Ratio | Memory |\n|---|---|---|---|---|")
    for part in parser.parse_args().only:
        PARTS[part]()
