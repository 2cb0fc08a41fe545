"""A signal that warns of the job's end, and reaches the ranks a step apart."""

from __future__ import annotations

import functools
import signal
from typing import Any

import torch.distributed as dist

from .._script.ownership import entered_by_user, is_users
from .._script.patching import Function, wrap
from . import points, steps
from .points import Point

# What schedulers and launchers send before they pre-empt a job.
_WARNINGS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_NO_RANK = -1

_handled: set[signal.Signals] = set()  # By the user's own code.
_was_sent = False
_on_its_way: signal.Signals | None = None
_handler_raised = False


@functools.cache
def _point(number: signal.Signals) -> Point:
    story = f"{number.name} reaches rank {{value}} in step {{occurrence}}, and the other ranks a step later"
    return Point(f"signal.arrives:{number.name}", "signal", story, shared=True)


def _set_handler(original: Function, signalnum: Any, handler: Any) -> Any:
    previous = original(signalnum, handler)
    code = getattr(getattr(handler, "func", handler), "__code__", None)
    is_own = entered_by_user() or (code is not None and is_users[code.co_filename])
    if signalnum in _WARNINGS and callable(handler) and is_own:
        _handled.add(signal.Signals(signalnum))
    return previous


def _deliver(number: signal.Signals) -> None:
    global _handler_raised
    try:
        signal.raise_signal(number)
    except BaseException:
        _handler_raised = True
        raise


def _before_step() -> None:
    global _was_sent, _on_its_way
    if _on_its_way is not None:
        number, _on_its_way = _on_its_way, None
        _deliver(number)
    if _was_sent or not _handled or not dist.is_initialized():
        return
    for number in sorted(_handled):
        if not callable(signal.getsignal(number)):
            continue
        first = points.choose(_point(number), _NO_RANK, _NO_RANK, dist.get_world_size() - 1)
        if first != _NO_RANK:
            _was_sent = True
            if first == dist.get_rank():
                _deliver(number)
            else:
                _on_its_way = number
            return


def finish() -> None:
    """A rank that only exits on the signal leaves the others waiting, as with no handler. That is no hang."""
    global _handler_raised
    if _handler_raised:
        _handler_raised = False
        points.chooser.cut("")


def install() -> None:
    wrap(signal, "signal", _set_handler)
    steps.before_each.append(_before_step)
