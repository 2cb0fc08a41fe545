"""--steps: ends a rank as it begins the step after the last, so that what follows the last still runs."""

from __future__ import annotations

import functools
from collections import Counter
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._gpu.patching import Function, wrap
from .._vary import points, timing

_has_optimizer = False
# By an optimizer's first parameter, which outlives an optimizer that is made anew.
_steps: Counter[int] = Counter()
_backward_passes_at_step: dict[int, int] = {}
_made = 0


def _note_optimizer(original: Function, *args: Any, **kwargs: Any) -> None:
    global _has_optimizer
    _has_optimizer = True
    original(*args, **kwargs)


def _count(optimizer: Any, *unused: Any) -> None:
    """A scaler, a wrapper and the optimizer inside it make one step between them."""
    global _made
    key = id(next((part for group in optimizer.param_groups for part in group["params"]), None))
    if _backward_passes_at_step.get(key, 0) != timing.steps:
        _backward_passes_at_step[key] = timing.steps
        _steps[key] += 1
        _made = max(_made, _steps[key])


def _scaler_step(original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    _count(optimizer)  # Also if the scaler skips it.
    return original(scaler, optimizer, *args, **kwargs)


def _before_backward(most: int) -> None:
    if (_made if _has_optimizer else timing.steps) >= most:
        points.chooser.cut(f"the job was stopped after {most} step{'s' * (most != 1)} (--steps)")


def install(most: int) -> None:
    wrap(torch.optim.Optimizer, "__init__", _note_optimizer)
    wrap(torch.amp.GradScaler, "step", _scaler_step)
    register_optimizer_step_post_hook(_count)
    timing.before_step.insert(0, functools.partial(_before_backward, most))
