"""What logging its tests adds to the CPU time of a run, for the benchmark's job and for the Trainer."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from processes import PROGRAM

ROOT = Path(__file__).resolve().parents[1]
JOBS = ROOT / "bench/ddp_job.py", ROOT / "tests/python/libraries/with_trainer.py"
TRIES = 3
# A run that looks for the libraries to instrument has a tracer, and is made once.
TIMED = """
import builtins, os, runpy, sys, time
runpy.run_module("job", run_name="__main__")
kind = "discovering" if sys.gettrace() else "logging" if hasattr(builtins, "__hangfuzz_tests__") else "plain"
with open("times", "a") as times:
    print(kind, time.process_time(), file=times)
"""


def measure(job: Path) -> dict[str, float]:
    """The least seconds that a rank took, in each kind of run."""
    best: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text(job.read_text())
        Path(folder, "timed.py").write_text(TIMED)
        options = ["--no-sandbox", "--jobs", "1", "--vary", "branch,slow", "--runs", "3"]
        environment = os.environ | {"HANGFUZZ_SNAPSHOTS": "0"}
        command = [str(PROGRAM), "fuzz", *options, "timed.py"]
        for _ in range(TRIES):
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        for kind, seconds in map(str.split, Path(folder, "times").read_text().splitlines()):
            best[kind] = min(best.get(kind, float("inf")), float(seconds))
    return best


def main() -> None:
    for job in JOBS:
        best = measure(job)
        ratio = best["logging"] / best["plain"]
        print(f"{job.name}: {best['logging']:.3f} s with logging, {best['plain']:.3f} s without: {ratio:.2f}")


if __name__ == "__main__":
    main()
