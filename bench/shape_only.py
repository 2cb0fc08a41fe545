"""A rank's CPU time for a shape-only step of a large transformer, beside a real step of a tiny one.

Both have 24 layers, and so the same operators, and arithmetic costs the tiny one next to nothing.
"""

from __future__ import annotations

import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from processes import PROGRAM

ROOT = Path(__file__).resolve().parents[1]
JOB = ROOT / "tests/python/large/transformer.py"
TINY = "--width 16 --words 16 --length 2".split()
STEPS, WARM_UP = 12, 3  # The first steps learn shapes, and save and load a checkpoint.
TIMED = """
import os, runpy, time
from torch.optim.optimizer import register_optimizer_step_post_hook

times = []
register_optimizer_step_post_hook(lambda *_: times.append(time.process_time()))
runpy.run_module("job", run_name="__main__")
if os.environ["RANK"] == "0":
    with open("times", "w") as file:
        print(*times, file=file)
"""


def measure(options: list[str], sizes: list[str]) -> float:
    """The median seconds of a steady step, on the first of two ranks."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text(JOB.read_text())
        Path(folder, "timed.py").write_text(TIMED)
        command = [str(PROGRAM), "run", "--no-sandbox", "-n", "2", *options]
        script = ["timed.py", "--steps", str(STEPS), *sizes]
        subprocess.run([*command, *script], cwd=folder, check=True, capture_output=True)
        times = list(map(float, Path(folder, "times").read_text().split()))
    return median(end - start for start, end in pairwise(times[WARM_UP - 1 :]))


def main() -> None:
    large, tiny = measure(["--shape-only", "65536"], []), measure([], TINY)
    print(f"{JOB.name}: {large:.3f} s a step shape-only, {tiny:.3f} s tiny and real: {large / tiny:.2f}")


if __name__ == "__main__":
    main()
