"""The script's own variation points."""

from __future__ import annotations

import math
from typing import TypeVar

from ._rank import Point, current

Value = TypeVar("Value", bool, int, float)


def vary(
    name: str, real: Value, low: Value | None = None, high: Value | None = None, *, shared: bool = False
) -> Value:
    """Marks a value that could really be another. Outside hangfuzz, returns `real`.

    A number needs the range from `low` to `high` in which it can lie. The search may give each
    rank its own value, unless the point is `shared`. Reports and saved cases use `name`.
    """
    if not isinstance(real, (bool, int, float)):
        raise TypeError(f"vary: '{name}' must be a bool, int or float, not {type(real).__name__}")
    kind: type = bool if isinstance(real, bool) else int if isinstance(real, int) else float
    if kind is bool:
        low, high = False, True
    if low is None or high is None or not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"vary: '{name}' is a number, so it needs a finite range, not {low} to {high}")
    if not math.isfinite(real):
        return real
    if isinstance(low, float) or isinstance(high, float):
        kind = float
    chosen = current().choose(Point(name, "user", shared=shared), kind(real), kind(low), kind(high))
    return real if chosen == real else chosen
