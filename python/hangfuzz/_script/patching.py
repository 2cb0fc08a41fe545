"""Replaces parts of libraries, whose layout differs between releases and builds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

Function = Callable[..., Any]


def define(owner: object, **values: object) -> None:
    """Sets attributes, whether or not this build of torch has them."""
    for name, value in values.items():
        setattr(owner, name, value)


def replace(owners: Iterable[object], **values: object) -> None:
    """Sets attributes on each owner that has them: a module and those that import from it."""
    for owner in owners:
        define(owner, **{name: value for name, value in values.items() if hasattr(owner, name)})


def wrap(owner: object, name: str, around: Function) -> None:
    """Routes calls of `owner.name(...)` to `around(original, ...)`, if this release has it."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    setattr(owner, name, wrapper)


def returning(value: object) -> Function:
    """A function that ignores its arguments."""
    return lambda *args, **kwargs: value
