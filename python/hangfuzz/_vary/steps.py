"""Counts training steps, each of which may accumulate several backward passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._script.patching import Function, wrap
from . import points, timing

before_each: list[Callable[[], None]] = []  # Called at a step's first pass.

_has_optimizer = False
# By an optimizer's first parameter, which outlives an optimizer that is made anew.
_steps: Counter[int] = Counter()
_passes_at_step: dict[int, int] = {}
_gradients_taken = 0  # By `autograd.grad`, in a script that has never called `backward`.
_made = 0
_made_at_last_pass = -1


def made() -> int:
    """Optimizer steps, or backward passes where there is no optimizer."""
    return _made if _has_optimizer else timing.steps


def has_optimizer() -> bool:
    return _has_optimizer


def _note_optimizer(original: Function, *args: Any, **kwargs: Any) -> None:
    global _has_optimizer
    _has_optimizer = True
    original(*args, **kwargs)


def _count(optimizer: Any, *unused: Any) -> None:
    """A scaler, a wrapper and the optimizer inside it make one step between them."""
    global _made
    key = id(next((part for group in optimizer.param_groups for part in group["params"]), None))
    passes = timing.steps + _gradients_taken
    if _passes_at_step.get(key, 0) != passes:
        _passes_at_step[key] = passes
        _steps[key] += 1
        _made = max(_made, _steps[key])


def _scaler_step(original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    _count(optimizer)  # Also if the scaler skips it.
    return original(scaler, optimizer, *args, **kwargs)


def _before_pass() -> None:
    global _made_at_last_pass
    if made() != _made_at_last_pass:
        _made_at_last_pass = made()
        for act in before_each:
            act()


def _take_gradient(original: Function, *args: Any, **kwargs: Any) -> Any:
    global _gradients_taken
    if timing.steps == 0 and points.is_active():
        _before_pass()
        _gradients_taken += 1
    return original(*args, **kwargs)


def install() -> None:
    wrap(torch.optim.Optimizer, "__init__", _note_optimizer)
    wrap(torch.amp.GradScaler, "step", _scaler_step)
    wrap(torch.autograd, "grad", _take_gradient)
    register_optimizer_step_post_hook(_count)
    timing.before_step.append(_before_pass)
