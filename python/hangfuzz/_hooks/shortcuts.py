"""Spares a rank work of torch's whose result nobody would see. Without these it is only slower."""

from __future__ import annotations

from typing import Any

import torch

from .._base.events import Function, returning
from .registry import Hook

_RANGE = "torch.autograd.profiler:record_function"
_ENTER_RANGE, _LEAVE_RANGE = (
    Hook(f"{_RANGE}.__{name}__", "speed", optional=True) for name in ("enter", "exit")
)
# These format a stack, for a device that never comes.
_SEED_DEVICES = {
    name: Hook(f"torch.{name}:manual_seed_all", "speed", optional=True) for name in ("xpu", "mtia")
}


def _enter_range(proceed: Function, scope: Any) -> Any:
    """Loaders, optimizers and DDP mark four ranges in each step, for a profiler that is seldom on."""
    return proceed(scope) if torch._C._autograd._profiler_enabled() else scope


def _leave_range(proceed: Function, scope: Any, *error: object) -> None:
    if scope.record is not None:
        proceed(scope, *error)


def install() -> None:
    for name, hook in _SEED_DEVICES.items():
        if not getattr(torch, name)._is_compiled():
            hook.redirect(returning(None))
    _ENTER_RANGE.subscribe(_enter_range)
    _LEAVE_RANGE.subscribe(_leave_range)
