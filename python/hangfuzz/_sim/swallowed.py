"""The errors that a script prints and survives. Under `fuzz` nobody sees its output."""

from __future__ import annotations

import sys
import threading
import traceback
from typing import Any

from .._script.blame import own_error_in
from .._script.failures import own_failure, traceback_of
from .._script.ownership import is_users
from .._script.patching import Function, wrap
from .status_page import page

_MAX_KEPT = 3

tracebacks: list[str] = []


def _note(error: object) -> None:
    if not isinstance(error, Exception):
        return
    if (own := own_error_in(error)) is not None:
        page.report_gap(own_failure(own))
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    if len(tracebacks) < _MAX_KEPT and any(is_users[frame.f_code.co_filename] for frame in frames):
        text = traceback_of(error)
        if text not in tracebacks:
            tracebacks.append(text)


def _show(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    for argument in (*args[:2], kwargs.get("value")):  # The error, or its type and then the error.
        _note(argument)
    return original(*args, **kwargs)


def _hook(original: Function, report: Any) -> None:
    _note(report.exc_value)
    original(report)


def install() -> None:
    # `print_exc`, `format_exc` and `logging` go through the first two.
    wrap(traceback, "print_exception", _show)
    wrap(traceback, "format_exception", _show)
    wrap(threading, "excepthook", _hook)
    wrap(sys, "unraisablehook", _hook)
