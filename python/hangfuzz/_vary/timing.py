"""How long steps take, and where a time limit falls between the ranks' readings of their clocks."""

from __future__ import annotations

import sys
from typing import Any

import torch

from .._gpu.patching import Function, wrap
from .._script.ownership import users_frames
from . import points
from .deadlines import Reading
from .points import Point

STEP_TIME = Point("time.step", "time", "each step takes {value} s", shared=True)
DEADLINE = Point(
    "time.deadline",
    "time",
    "the time tested here runs out on rank {rank} just before it does on the others",
    "the job can last long enough for that time to run out",
)
_USUAL_STEP, _SHORTEST_STEP, _LONGEST_STEP = 1.0, 0.01, 600.0

steps = 0  # Backward passes.
_fixed_step_time: float | None = None
_step_time = _USUAL_STEP
_added = 0.0  # Only the clocks show this time: the guess must not trip a timeout.
_last_sleep = -1
_steps_when_read: dict[object, int] = {}


def start(step_time: float | None) -> None:
    global _fixed_step_time
    _fixed_step_time = step_time


def _backward(original: Function, *args: Any, **kwargs: Any) -> Any:
    global steps, _step_time, _added
    if points.is_active() and kwargs.get("accumulate_grad") and torch._C._current_graph_task_id() == -1:
        steps += 1
        if _fixed_step_time is not None:
            points.chooser.elapse(_fixed_step_time)
        else:
            if steps == 1:
                _step_time = points.choose(STEP_TIME, _USUAL_STEP, _SHORTEST_STEP, _LONGEST_STEP)
            _added += _step_time
    return original(*args, **kwargs)


def note_sleep() -> None:
    global _last_sleep
    _last_sleep = steps


def _jump(seconds: float) -> None:
    global _added
    _added += seconds


def reading(seconds: float, by_user: bool) -> float:
    """What a clock shows. Only steps can take long: a script that waits by sleeping is not hurried."""
    seconds += _added
    if not by_user or _fixed_step_time is not None or steps == 0 or _last_sleep == steps:
        return seconds
    frame = next(users_frames(), sys._getframe())
    line = frame.f_code.co_filename, frame.f_lineno
    if _steps_when_read.get(line) == steps:
        return seconds
    _steps_when_read[line] = steps
    return Reading.chosen(seconds, _jump) if points.happens(DEADLINE) else seconds


def install() -> None:
    wrap(torch.autograd, "_engine_run_backward", _backward)
