"""Virtual time: the clocks show the engine's, and sleeping costs nothing."""

from __future__ import annotations

import math
import time

from .._script import clocks
from .._vary import timing
from . import engine, threads

_JOB_BEGINS = 1_750_000_000.0  # Fixed, since scripts seed generators and name files by the time.
_MACHINE_UPTIME = 1000.0
_TICK = 1e-6  # Each reading is later than the last, so that no duration is zero.
_SPINS_BEFORE_SLEEPING = 1000

_own_seconds = 0.0  # What has passed on this process's clock alone.
_spins = 0
_questions_at_last_reading = 0


def _reading(real: float, since_1970: bool, by_user: bool) -> float:
    global _own_seconds, _spins, _questions_at_last_reading
    if not threads.on_main():
        return real
    _own_seconds += _TICK
    if by_user and engine.is_rank():
        _spins = _spins + 1 if engine.questions == _questions_at_last_reading else 0
        if _spins > _SPINS_BEFORE_SLEEPING:  # A loop that only watches the clock must see it move.
            engine.ask("call.sleep", engine.here(), 1e-3 * (_spins - _SPINS_BEFORE_SLEEPING))
        _questions_at_last_reading = engine.questions
    seconds = (_JOB_BEGINS if since_1970 else _MACHINE_UPTIME) + engine.now + _own_seconds
    return timing.reading(seconds, by_user)


def _sleep(seconds: float) -> None:
    global _own_seconds
    if not _is_virtual or not threads.on_main() or not 0 <= seconds < math.inf:
        clocks.real.sleep(seconds)
    elif engine.is_rank():
        timing.note_sleep()
        engine.ask("call.sleep", engine.here(), float(seconds))
    else:
        _own_seconds += seconds


_is_virtual = False


def install() -> None:
    clocks.install()
    vars(time)["sleep"] = staticmethod(_sleep)


def start() -> None:
    global _is_virtual
    _is_virtual = True
    clocks.show(_reading)
