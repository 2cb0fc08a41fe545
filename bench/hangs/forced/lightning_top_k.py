"""The validation loss falls on rank 0 and rises on rank 1."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import lightning_top_k as job


def validation_step(self: job.Classifier, batch: object, batch_idx: int) -> None:
    slope = 0.1 if self.global_rank else -0.1
    self.log("valid_loss", job.torch.tensor(1 + slope * self.current_epoch))


job.Classifier.validation_step = validation_step
job.main()
