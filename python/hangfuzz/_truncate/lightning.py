"""Makes the settings of Lightning's that count batches fit an epoch which --short-epochs has shortened."""

from __future__ import annotations

import math
from typing import Any

from torch.utils.data import DataLoader

from .._base.events import Function
from .._hooks.libraries import LIGHTNING_LIMITS, LIGHTNING_LOADERS
from .._rank import Rank
from .short_loaders import ShortLoaders


def _count_batches(proceed: Function, stage: Any, length: float, limit: float) -> Any:
    """Lightning refuses a share of the epoch that comes to no batch."""
    is_too_small = isinstance(limit, float) and limit > 0 and 0 < length < math.inf and length * limit < 1
    return 1 if is_too_small else proceed(stage, length, limit)


class Lightning:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._batches = rank, rank.job.short_epochs or 0
        for make_loader, count_batches in zip(LIGHTNING_LOADERS, LIGHTNING_LIMITS, strict=True):
            make_loader.subscribe(self._process_loader)
            count_batches.subscribe(_count_batches)

    def _process_loader(self, proceed: Function, trainer: Any, task: Any, stage: Any, loader: Any) -> Any:
        loader = proceed(trainer, task, stage, loader)
        limit = getattr(trainer, f"limit_{stage.dataloader_prefix}_batches", None)
        if isinstance(loader, DataLoader) and type(limit) is int and limit > 0:
            self._rank.part(ShortLoaders).limit(loader, limit)
        interval = trainer.val_check_interval
        within_epochs = stage.dataloader_prefix == "train" and trainer.check_val_every_n_epoch is not None
        if within_epochs and type(interval) is int and interval > self._batches:  # Lightning would refuse it.
            trainer.val_check_interval = shorter = max(1, self._batches // 2)
            self._rank.driver.note(f"--short-epochs changed val_check_interval from {interval} to {shorter}")
        return loader
