"""--steps: ends a rank as it begins the step after the last, so that what follows the last still runs."""

from __future__ import annotations

import functools
from collections.abc import Callable

from .._vary import points, steps

after_last_step: list[Callable[[], None]] = []


def _before_step(most: int) -> None:
    if steps.made() >= most:
        for act in after_last_step:
            act()
        points.chooser.cut(f"the job was stopped after {most} step{'s' * (most != 1)} (--steps)")


def install(most: int) -> None:
    steps.before_each.insert(0, functools.partial(_before_step, most))
