"""How long steps take, and where a time limit falls between the ranks' readings of their clocks."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import torch

from .._script.ownership import users_frames
from .._script.patching import Function, wrap
from . import points
from .deadlines import JUST_PAST, Reading
from .points import Point

STEP_TIME = Point("time.step", "time", "each step takes {value} s", shared=True)
DEADLINE = Point(
    "time.deadline",
    "time",
    "the time tested here runs out on rank {rank} just before it does on the others",
    "the job can last long enough for that time to run out",
)
_USUAL_STEP, _SHORTEST_STEP, _LONGEST_STEP = 1.0, 0.01, 600.0
_CLOCK_PRECISION = 7e-7

steps = 0  # Backward passes.
before_step: list[Callable[[], None]] = []
_fixed_step_time: float | None = None
_step_time = _USUAL_STEP
_added = 0.0  # Only the clocks show this time: the guess must not trip a timeout.
_readings_this_step: deque[float] = deque(maxlen=16)
_steps_when_read: dict[object, int] = {}


def start(step_time: float | None) -> None:
    global _fixed_step_time
    _fixed_step_time = step_time


def _backward(original: Function, *args: Any, **kwargs: Any) -> Any:
    global steps, _step_time, _added
    if points.is_active() and kwargs.get("accumulate_grad") and torch._C._current_graph_task_id() == -1:
        for act in before_step:
            act()
        steps += 1
        _readings_this_step.clear()
        if _fixed_step_time is not None:
            points.chooser.elapse(_fixed_step_time)
        else:
            if steps == 1:
                _step_time = points.choose(STEP_TIME, _USUAL_STEP, _SHORTEST_STEP, _LONGEST_STEP)
            _added += _step_time
    return original(*args, **kwargs)


def _jump(chosen: float, seconds: float) -> bool:
    """Declines for a limit that was set since the last step, such as a wait's: only steps can take long."""
    global _added
    spans = (chosen + seconds - earlier for earlier in _readings_this_step if earlier != chosen)
    if any(abs(span - round(span, 3)) < _CLOCK_PRECISION for span in spans):
        return False
    _added += seconds + JUST_PAST
    return True


def reading(seconds: float, by_user: bool) -> float:
    """What a clock shows."""
    seconds += _added
    if not by_user or _fixed_step_time is not None or steps == 0:
        return seconds
    _readings_this_step.append(seconds)
    frame = next(users_frames(), sys._getframe())
    line = frame.f_code.co_filename, frame.f_lineno
    if _steps_when_read.get(line) == steps:
        return seconds
    _steps_when_read[line] = steps
    return Reading.chosen(seconds, functools.partial(_jump, seconds)) if points.happens(DEADLINE) else seconds


def install() -> None:
    wrap(torch.autograd, "_engine_run_backward", _backward)
