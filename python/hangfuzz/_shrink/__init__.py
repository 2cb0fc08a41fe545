"""Fits a large model into a small machine: shrinks it, or keeps only the shapes of its large tensors."""

from __future__ import annotations

import sys
from typing import Any

from .. import _cuda
from .._base.events import Function
from .._hooks.loaders import WORKER_LOOP
from .._hooks.models import TRUNCATED_NORMAL
from .._rank import Rank, current
from . import dispatch, inference, models, operators, saving, storages, values
from .error_attribution import end_if_to_blame
from .storages import ShapeOnly

__all__ = ["end_if_to_blame", "install"]


def _load_in_worker(proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A batch reaches its rank as plain memory, so a loader's worker computes all for real."""
    current().part(ShapeOnly).set_threshold(sys.maxsize)
    dispatch.runners.clear()
    operators.operator_for.cache_clear()
    return proceed(*args, **kwargs)


def install(rank: Rank) -> None:
    """In the warm parent, before the script's libraries are imported."""
    job = rank.job
    if job.shape_only is None and not job.shrink_model:
        return

    def start(number: int) -> None:
        threshold = storages.USUAL_THRESHOLD if job.shape_only is None else job.shape_only
        rank.part(ShapeOnly).set_threshold(max(threshold, 2))  # A single number is always real.
        _cuda.compute_with(dispatch.run)

    if job.shrink_model:
        rank.part(models.SmallModels)
    storages.install(rank)
    values.prepare()
    saving.install()
    TRUNCATED_NORMAL.subscribe(inference.accept_first_sample)
    WORKER_LOOP.subscribe(_load_in_worker)
    rank.started.subscribe(start)
