"""How the simulated GPUs change torch."""

from __future__ import annotations

from typing import Any

from .._base.events import Function
from .._hooks.registry import Hook

_PURPOSE = "simulated GPUs"


def intercept(target: str, subscriber: Function, **options: Any) -> None:
    """For a target that nothing else hooks."""
    Hook(target, _PURPOSE, **options).subscribe(subscriber)


def replace(owner: str, also_in: tuple[str, ...] = (), **values: object) -> None:
    """For what torch must have. `owner` is the start of a hook's target."""
    for name, value in values.items():
        Hook(owner + name, _PURPOSE, also_in=also_in).replace(value)


def supply(owner: object, **values: object) -> None:
    """For what only some builds of torch have. Any other that it calls fails loudly, with no driver."""
    for name, value in values.items():
        setattr(owner, name, value)
