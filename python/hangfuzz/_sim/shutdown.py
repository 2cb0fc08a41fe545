"""What Python does as a program ends, and `os._exit`, which skips it."""

from __future__ import annotations

import atexit
import gc
import os
import threading
import traceback
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NoReturn

from .._script.built_ins import replace_built_in
from .._script.lifetime import exit_now, has_children
from .._script.ownership import is_users
from . import engine, forking, operations, threads
from .settling import settle
from .status_page import at_users_line, page

_finalized: list[object] = []  # Kept alive, so that no `__del__` runs twice.


def forget_inherited() -> None:
    """The warm parent has cleared the exit handler of `weakref.finalize`, and its entries are not ours."""
    finalize: Any = weakref.finalize
    finalize._registered_with_atexit = False
    for entry in finalize._registry.values():
        entry.atexit = False


def start(end: Callable[[], NoReturn]) -> None:
    """`end` ends this process as a success."""
    gc.freeze()  # The objects of a launcher are not its ranks' to finalize.

    def exit_at_once(status: int) -> NoReturn:
        if status != 0 or not engine.is_connected():
            exit_now(status)
        if not threads.has_turn():
            page.report_gap(f"a background thread ends its rank{at_users_line()}, which is not simulated")
            exit_now(status)
        threads.start()
        end()

    replace_built_in(os, "_exit", exit_at_once)


def run() -> None:
    awaited = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    with nullcontext() if all(thread.daemon for thread in awaited) else threads.others_may_call():
        threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    if engine.is_rank():
        _run_finalizers()


def _has_users_finalizer(kind: type) -> bool:
    # Not `getattr`, which may run a metaclass's code.
    finalizer = next((vars(base)["__del__"] for base in kind.__mro__ if "__del__" in vars(base)), None)
    code = getattr(finalizer, "__code__", None)
    return code is not None and is_users[code.co_filename]


def _run_finalizers() -> None:
    """Python would, as it clears its modules."""
    objects = gc.get_objects()
    kinds = set(filter(_has_users_finalizer, {id(type(each)): type(each) for each in objects}.values()))
    if kinds:
        _finalized.extend(each for each in objects if type(each) in kinds and not gc.is_finalized(each))
    if len(_finalized) > 1:
        doubt = "the order in which several objects' __del__ run at exit is not simulated"
        operations.on_submit.append(lambda calls: engine.tell("doubt", doubt))
    for each in _finalized:
        try:
            each.__del__()  # type: ignore[attr-defined]
        except BaseException:
            traceback.print_exc()


def report_unmade_calls() -> None:
    """Of the threads and processes that the rank leaves running."""
    settle([*threads.others(), *(forking.children() if has_children() else ())])
    threads.report_dropped_calls()
