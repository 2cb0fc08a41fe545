"""Spares a rank work of torch's whose result nobody would see."""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd.profiler import record_function

from .._script.patching import Function, replace, returning, wrap


def _enter_range(original: Function, scope: Any) -> Any:
    """Loaders, optimizers and DDP mark four ranges in each step, for a profiler that is seldom on."""
    return original(scope) if torch._C._autograd._profiler_enabled() else scope


def _leave_range(original: Function, scope: Any, *error: object) -> None:
    if scope.record is not None:
        original(scope, *error)


def install() -> None:
    absent = [kind for kind in (torch.xpu, torch.mtia) if not kind._is_compiled()]
    replace(absent, manual_seed_all=returning(None))  # These format a stack, for a device that never comes.
    wrap(record_function, "__enter__", _enter_range)
    wrap(record_function, "__exit__", _leave_range)
