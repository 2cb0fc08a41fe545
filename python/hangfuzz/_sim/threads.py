"""Gives the distributed calls of background threads a fixed place in the rank's order.

Such a call is held back until the main thread waits for a thread or a future. If the run goes
wrong while one is held, the engine does not blame the script.
"""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._script.patching import Function, wrap

_main = threading.get_ident()
_turn = threading.Condition()
_main_waits = False
_held = 0
_show_held: Callable[[bool], None] = lambda held: None  # noqa: E731


def start(show_held: Callable[[bool], None]) -> None:
    global _main, _show_held
    _main, _show_held = threading.get_ident(), show_held


def on_main() -> bool:
    return threading.get_ident() == _main


def await_turn() -> None:
    global _held
    if threading.get_ident() == _main:
        return
    with _turn:
        _held += 1
        _show_held(True)
        _turn.wait_for(lambda: _main_waits)
        _held -= 1
        _show_held(_held > 0)


@contextmanager
def others_may_call() -> Iterator[None]:
    global _main_waits
    with _turn:
        outer, _main_waits = _main_waits, True
        _turn.notify_all()
    try:
        yield
    finally:
        _main_waits = outer


def _wait(original: Function, *args: Any, **kwargs: Any) -> Any:
    if not on_main():
        return original(*args, **kwargs)
    with others_may_call():
        return original(*args, **kwargs)


def install() -> None:
    wrap(threading.Thread, "join", _wait)
    wrap(concurrent.futures.Future, "result", _wait)
    wrap(concurrent.futures.Future, "exception", _wait)
    wrap(concurrent.futures, "wait", _wait)
