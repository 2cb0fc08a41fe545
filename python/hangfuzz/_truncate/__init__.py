"""Fits a long job into a short run: --steps, and the options that begin with --short."""

from __future__ import annotations

from .._rank import Rank
from .epochs import Epochs
from .lightning import Lightning
from .short_batches import ShortBatches
from .short_loaders import ShortLoaders
from .short_loops import ShortLoops
from .step_limit import StepLimit
from .work_meter import WorkMeter

__all__ = ["Epochs", "WorkMeter", "install"]


def install(rank: Rank) -> None:
    """Call it before importing libraries, and before the variations, which act on what it leaves."""
    if rank.job.steps is not None:
        rank.part(StepLimit)
    if rank.job.short_epochs is not None:
        rank.part(ShortLoaders)
        rank.part(Lightning)
    if rank.job.short_loops is not None:
        rank.part(ShortLoops)
    if rank.job.short_batches is not None:
        rank.part(ShortBatches)
