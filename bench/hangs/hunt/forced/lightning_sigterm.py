"""SIGTERM reaches rank 0 just before the backward pass of step 3, and rank 1 just after it."""

import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import lightning_timers as job


def preempt(module: job.Classifier, rank: int) -> None:
    if module.global_rank == rank and module.global_step == 2:
        signal.raise_signal(signal.SIGTERM)


job.Classifier.on_before_backward = lambda self, loss: preempt(self, rank=0)
job.Classifier.on_after_backward = lambda self: preempt(self, rank=1)
job.main()
