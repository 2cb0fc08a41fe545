"""Rank 0 is slow to start each save."""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import transformers_best_model as job

save_model = job.Trainer.save_model


def slow_save_model(*args: object, **kwargs: object) -> None:
    time.sleep(1)
    save_model(*args, **kwargs)


if os.environ["RANK"] == "0":
    job.Trainer.save_model = slow_save_model
job.main()
