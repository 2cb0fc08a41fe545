"""Rank 1 is slow to end its third step, and the interval between validations runs out meanwhile."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import lightning_timers as job


def slow_on_rank_1(self: job.Classifier, outputs: object, batch: object, batch_idx: int) -> None:
    if self.global_rank == 1 and self.global_step == 3:
        time.sleep(6)


job.Classifier.on_train_batch_end = slow_on_rank_1
job.main(validate_every=job.timedelta(seconds=5))
