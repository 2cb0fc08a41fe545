"""How a script's cost grows with its ranks and falls with its jobs. It needs an idle machine."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from processes import PROGRAM, Usage, measure

JOB = Path(__file__).with_name("ddp_job.py")
GIB = 1 << 30


def hangfuzz(*words: object, weigh: bool = False) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        usage = measure([PROGRAM, *words, shutil.copy(JOB, folder)], Path(folder), weigh=weigh)
    if usage.status != 0:
        sys.exit(f"{words} failed:\n{usage.output[-2000:]}")
    return usage


def as_ranks_grow() -> None:
    for ranks in (64, 256):
        peak = hangfuzz("run", "-n", ranks, weigh=True).peak_bytes
        print(f"| Memory, {ranks} ranks | {peak / GIB:.2f} GiB | | |")
    # Not those runs, since weighing slows them down.
    few, some, many = (hangfuzz("run", "-n", ranks).cpu_seconds for ranks in (2, 16, 256))
    usual, large = (some - few) / 14, (many - few) / 254
    print(f"| A rank's 20 steps, among 256 | {large:.3f} s | Among 16, {usual:.3f} s | {large / usual:.2f} |")


def with_two_jobs() -> None:
    """Workers take runs in blocks of ten, so in the shorter campaign each has started."""

    def runs_a_second(jobs: int) -> float:
        short, long = (hangfuzz("fuzz", "--jobs", jobs, "--runs", runs).seconds for runs in (41, 241))
        return 200 / (long - short)

    one, two = runs_a_second(1), runs_a_second(2)
    print(f"| `--jobs 2` | {two:.1f} runs/s | `--jobs 1`, {one:.1f} runs/s | {two / one:.2f} |")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Work | hangfuzz | Beside | Ratio |\n|---|---|---|---|")
    as_ranks_grow()
    with_two_jobs()
