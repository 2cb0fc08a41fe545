"""Fits a large model into a small machine: shrinks it, or keeps only the shapes of its large tensors."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from torch.nn import init
from torch.utils.data._utils import worker

from .. import _gpu
from .._script.patching import Function, wrap
from .._sim import engine
from . import storages
from .doubts import excuse

if TYPE_CHECKING:
    from .._sim.parent import Job

__all__ = ["excuse", "install", "start"]


def _threshold(job: Job) -> int | None:
    if job.shape_only is not None:
        return max(job.shape_only, 2)  # A single number is always real.
    return storages.USUAL_THRESHOLD if job.shrink_model else None


def _load_in_worker(original: Function, *args: Any, **kwargs: Any) -> Any:
    """A batch reaches its rank as plain memory, so a loader's worker computes all for real."""
    from . import dispatch, operators

    storages.threshold = sys.maxsize
    dispatch.runners.clear()
    operators.operator_for.cache_clear()
    return original(*args, **kwargs)


def install(job: Job) -> None:
    """In the warm parent, before the script's libraries are imported."""
    if _threshold(job) is None:
        return
    from . import inference, models, saving, values

    if job.shrink_model:
        models.install(job.file)
    storages.install()
    values.prepare()
    saving.install()
    wrap(init, "_no_grad_trunc_normal_", inference.accept_first_sample)
    wrap(worker, "_worker_loop", _load_in_worker)


def start(job: Job) -> None:
    """At a rank's birth."""
    threshold = _threshold(job)
    if threshold is None:
        return
    from . import dispatch

    storages.threshold = threshold
    storages.on_first_use = lambda: engine.tell(
        "note", f"tensors of {threshold} or more elements were shape-only, so the model's values were made up"
    )
    _gpu.compute_with(dispatch.run)
