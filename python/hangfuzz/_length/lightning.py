"""Makes the settings of Lightning's that count batches fit an epoch which --short-epochs has shortened."""

from __future__ import annotations

import math
from typing import Any

from torch.utils.data import DataLoader

from .._script.importing import after_import
from .._script.patching import Function, wrap
from .._vary import points
from . import epochs, loaders


def _process_loader(original: Function, trainer: Any, task: Any, stage: Any, loader: Any) -> Any:
    loader = original(trainer, task, stage, loader)
    limit = getattr(trainer, f"limit_{stage.dataloader_prefix}_batches", None)
    if isinstance(loader, DataLoader) and type(limit) is int and limit > 0:
        loaders.limit(loader, limit)
    interval = trainer.val_check_interval
    within_epochs = stage.dataloader_prefix == "train" and trainer.check_val_every_n_epoch is not None
    if within_epochs and type(interval) is int and interval > epochs.batches:  # Lightning would refuse it.
        trainer.val_check_interval = shorter = max(1, epochs.batches // 2)
        points.chooser.tell("note", f"--short-epochs changed val_check_interval from {interval} to {shorter}")
    return loader


def _count_batches(original: Function, stage: Any, length: float, limit: float) -> Any:
    """Lightning refuses a share of the epoch that comes to no batch."""
    is_too_small = isinstance(limit, float) and limit > 0 and 0 < length < math.inf and length * limit < 1
    return 1 if is_too_small else original(stage, length, limit)


def _adapt(connector: Any) -> None:
    wrap(connector, "_process_dataloader", _process_loader)
    wrap(connector, "_parse_num_batches", _count_batches)


def install() -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        after_import(f"{package}.trainer.connectors.data_connector", _adapt)
