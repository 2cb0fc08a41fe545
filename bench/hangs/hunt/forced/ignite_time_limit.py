"""Rank 1 is slow to end its third step, and the time limit runs out meanwhile."""

import itertools
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import ignite_time_limit as job
from torch.optim.optimizer import register_optimizer_step_post_hook

steps = itertools.count(1)


def slow_third_step(*_: object) -> None:
    if next(steps) == 3:
        time.sleep(6)


if os.environ["RANK"] == "1":
    register_optimizer_step_post_hook(slow_third_step)
job.main(limit=5)
