"""SIGTERM reaches both ranks in step 6. Rank 1 is slow to end that step, so its 3 s wait runs out in it."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import transformers_preemption as job
from torch.optim.optimizer import register_optimizer_step_post_hook

steps = itertools.count(1)


def preempt(*_: object) -> None:
    if next(steps) == 6:
        signal.raise_signal(signal.SIGTERM)
        if os.environ["RANK"] == "1":
            time.sleep(4)


register_optimizer_step_post_hook(preempt)
job.main()
