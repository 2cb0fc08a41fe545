"""--steps: ends a rank as it begins the step after the last, so that what follows the last still runs."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._gpu.patching import Function, wrap
from .._vary import points, timing

before_last: list[Callable[[], None]] = []  # Called once, as the last step begins.
after_last: list[Callable[[], None]] = []

_has_optimizer = False
# By an optimizer's first parameter, which outlives an optimizer that is made anew.
_steps: Counter[int] = Counter()
_passes_at_step: dict[int, int] = {}
_gradients_taken = 0
_made = 0


def _passes() -> int:
    """A script that never calls `backward` trains by `autograd.grad`."""
    return timing.steps + _gradients_taken


def _note_optimizer(original: Function, *args: Any, **kwargs: Any) -> None:
    global _has_optimizer
    _has_optimizer = True
    original(*args, **kwargs)


def _count(optimizer: Any, *unused: Any) -> None:
    """A scaler, a wrapper and the optimizer inside it make one step between them."""
    global _made
    key = id(next((part for group in optimizer.param_groups for part in group["params"]), None))
    if _passes_at_step.get(key, 0) != _passes():
        _passes_at_step[key] = _passes()
        _steps[key] += 1
        _made = max(_made, _steps[key])


def _scaler_step(original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    _count(optimizer)  # Also if the scaler skips it.
    return original(scaler, optimizer, *args, **kwargs)


def _before_backward(most: int) -> None:
    made = _made if _has_optimizer else timing.steps
    while made == most - 1 and before_last:
        before_last.pop()()
    if made >= most:
        for act in after_last:
            act()
        points.chooser.cut(f"the job was stopped after {most} step{'s' * (most != 1)} (--steps)")


def _take_gradient(most: int, original: Function, *args: Any, **kwargs: Any) -> Any:
    global _gradients_taken
    if timing.steps == 0 and points.is_active():
        _before_backward(most)
        _gradients_taken += 1
    return original(*args, **kwargs)


def install(most: int) -> None:
    wrap(torch.optim.Optimizer, "__init__", _note_optimizer)
    wrap(torch.amp.GradScaler, "step", _scaler_step)
    wrap(torch.autograd, "grad", functools.partial(_take_gradient, most))
    register_optimizer_step_post_hook(_count)
    timing.before_step.insert(0, functools.partial(_before_backward, most))
