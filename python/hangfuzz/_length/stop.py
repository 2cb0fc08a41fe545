"""--steps: ends a rank as it begins the step after the last, so that what follows the last still runs."""

from __future__ import annotations

import functools
from collections.abc import Callable

from .._vary import points, steps

after_last_step: list[Callable[[], None]] = []
_has_stopped = False


def _before_step(most: int) -> None:
    global _has_stopped
    if steps.has_optimizer():  # Backward passes alone may rightly differ in number between the ranks.
        points.chooser.tell("step")
    what = f"the job was stopped after {most} step{'s' * (most != 1)} (--steps)"
    if _has_stopped:
        points.chooser.cut(what)
    elif steps.made() >= most:
        _has_stopped = True
        for act in after_last_step:
            act()
        points.chooser.cut_unless_awaited(what)


def install(most: int) -> None:
    steps.before_each.insert(0, functools.partial(_before_step, most))
