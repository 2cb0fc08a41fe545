"""Rank 0 gets SIGTERM during its third step."""

import os
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import lightning_sigterm as job


def signal_rank_0(self: job.Classifier, batch: object, batch_idx: int) -> None:
    if self.global_rank == 0 and self.global_step == 2:
        os.kill(os.getpid(), signal.SIGTERM)


job.Classifier.on_train_batch_start = signal_rank_0
job.main()
