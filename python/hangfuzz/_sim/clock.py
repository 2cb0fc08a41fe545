"""Virtual time: the clocks show the engine's, and sleeping costs nothing."""

from __future__ import annotations

import math
import threading
import time
from typing import Any

import torch

from .. import _sandbox
from .._script import clocks
from .._script.built_ins import replace_built_in
from .._script.lifetime import has_children
from .._script.patching import Function, wrap
from .._vary import points, timing
from . import engine, threads

_JOB_BEGINS = 1_750_000_000.0  # Fixed, since scripts seed generators and name files by the time.
_MACHINE_UPTIME = 1000.0
_TICK = 1e-6  # Each reading is later than the last, so that no duration is zero.
_SPINS_BEFORE_SLEEPING = 1000
_LONGEST_REAL_SLEEP = 0.2

_is_virtual = False
_own_seconds = 0.0  # What has passed on this process's clock alone.
_real_seconds_left = 20.0
_progress_at_last_sleep: object = None
# Other threads wait in real time, but compare their readings with the main one's, so they go on from it.
_lead: dict[bool, float] = {}
_spins = 0
_questions_at_last_reading = 0


def _tell_sandbox(is_exact: bool = False) -> None:
    if _is_virtual and engine.is_connected():  # The sleeps of a loader's worker move no rank's clock.
        _sandbox.set_clock(_JOB_BEGINS, timing.reading(_own_seconds, by_user=False), is_exact)


def _backward(original: Function, *args: Any, **kwargs: Any) -> Any:
    _tell_sandbox()  # The step has just moved the clock.
    return original(*args, **kwargs)


def _reading(real: float, since_1970: bool, by_user: bool) -> float:
    global _own_seconds, _spins, _questions_at_last_reading
    if not threads.on_main():
        return real + _lead.get(since_1970, 0.0)
    _own_seconds += _TICK
    if by_user and engine.is_rank():
        _spins = _spins + 1 if engine.questions == _questions_at_last_reading else 0
        if _spins > _SPINS_BEFORE_SLEEPING:  # A loop that only watches the clock must see it move.
            engine.ask("call.sleep", engine.here(), 1e-3 * (_spins - _SPINS_BEFORE_SLEEPING))
        _questions_at_last_reading = engine.questions
    seconds = (_JOB_BEGINS if since_1970 else _MACHINE_UPTIME) + engine.now + _own_seconds
    shown = timing.reading(seconds, by_user)
    _tell_sandbox(is_exact=by_user)
    _lead[since_1970] = float(shown) - real
    return shown


def _has_helpers() -> bool:
    return has_children() or threading.active_count() > 1


def _give_helpers_time(seconds: float) -> None:
    """A rank that sleeps again and again may be polling a thread or process, which needs real time."""
    global _progress_at_last_sleep, _real_seconds_left
    progress = points.chooser.calls, timing.steps
    if progress == _progress_at_last_sleep and _real_seconds_left > 0 and _has_helpers():
        _real_seconds_left -= min(seconds, _LONGEST_REAL_SLEEP)
        clocks.real.sleep(min(seconds, _LONGEST_REAL_SLEEP))
    _progress_at_last_sleep = progress


def _sleep(seconds: float) -> None:
    if not _is_virtual or not threads.on_main() or not 0 <= seconds < math.inf:
        clocks.real.sleep(seconds)
    elif points.is_off_the_record:
        _give_helpers_time(seconds)
    elif engine.is_rank():
        _give_helpers_time(seconds)
        engine.ask("call.sleep", engine.here(), float(seconds))
    else:
        skip(seconds)


def skip(seconds: float) -> None:
    global _own_seconds
    _own_seconds += seconds
    _tell_sandbox()


def install() -> None:
    """Call it before the steps' time is installed, so that `_backward` runs after it is added."""
    wrap(torch.autograd, "_engine_run_backward", _backward)
    clocks.install()
    replace_built_in(time, "sleep", _sleep)


def start() -> None:
    global _is_virtual
    _is_virtual = True
    clocks.show(_reading)
    time.time(), time.monotonic()  # For other threads to go on from.
