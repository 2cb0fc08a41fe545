"""The errors that a script prints and survives. Under `fuzz` nobody sees its output."""

from __future__ import annotations

import traceback
from typing import Any

from ..._base.events import Function
from ..._base.failures import own_failure, traceback_of
from ..._base.ownership import is_users
from ..._hooks import interpreter
from ..._rank import Rank
from ..own_errors import own_error_in

_MAX_KEPT = 3


class SwallowedErrors:
    def __init__(self, rank: Rank) -> None:
        self._page = rank.engine.page
        self.tracebacks: list[str] = []
        for hook in interpreter.SHOW_ERROR:
            hook.subscribe(self._show)
        for hook in interpreter.UNCAUGHT_ERROR:
            hook.subscribe(self._hook)

    def _note(self, error: object) -> None:
        if not isinstance(error, Exception):
            return
        if (own := own_error_in(error)) is not None:
            self._page.report_gap(own_failure(own))
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if len(self.tracebacks) < _MAX_KEPT and any(is_users[frame.f_code.co_filename] for frame in frames):
            text = traceback_of(error)
            if text not in self.tracebacks:
                self.tracebacks.append(text)

    def _show(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        for argument in (*args[:2], kwargs.get("value")):  # The error, or its type and then the error.
            self._note(argument)
        return proceed(*args, **kwargs)

    def _hook(self, proceed: Function, report: Any) -> None:
        self._note(report.exc_value)
        proceed(report)
