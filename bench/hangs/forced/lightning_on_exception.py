"""Rank 1 runs out of memory in its third step."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import lightning_on_exception as job


def fail_on_rank_1(self: job.Classifier, batch: object, batch_idx: int) -> None:
    if self.global_rank == 1 and self.global_step == 2:
        raise job.torch.OutOfMemoryError("out of memory")


job.Classifier.on_train_batch_start = fail_on_rank_1
job.main()
