"""What Python does as a program ends, and `os._exit`, which skips it."""

from __future__ import annotations

import atexit
import gc
import threading
import traceback
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NoReturn

from .._base.ownership import is_users
from .._base.processes import exit_now, has_children
from .._hooks.interpreter import EXIT_AT_ONCE
from .._rank import Rank, wire
from .._rank.settling import settle
from .._rank.status_page import at_users_line
from .._rank.turns import other_threads
from . import descendants


def forget_inherited() -> None:
    """The warm parent has cleared the exit handler of `weakref.finalize`, and its entries are not ours."""
    finalize: Any = weakref.finalize
    finalize._registered_with_atexit = False
    for entry in finalize._registry.values():
        entry.atexit = False


def _has_users_finalizer(kind: type) -> bool:
    # Not `getattr`, which may run a metaclass's code.
    finalizer = next((vars(base)["__del__"] for base in kind.__mro__ if "__del__" in vars(base)), None)
    code = getattr(finalizer, "__code__", None)
    return code is not None and is_users[code.co_filename]


class Shutdown:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._engine = rank, rank.engine
        self._finalized: list[object] = []  # Kept alive, so that no `__del__` runs twice.

    def start(self, end: Callable[[], NoReturn]) -> None:
        """`end` ends this process as a success."""
        gc.freeze()  # The objects of a launcher are not its ranks' to finalize.

        def exit_at_once(status: int) -> NoReturn:
            if status != 0 or not self._engine.is_connected:
                exit_now(status)
            if not self._engine.turns.has_turn():
                self._engine.page.report_gap(
                    f"a background thread ends its rank{at_users_line()}, which is not simulated"
                )
                exit_now(status)
            self._engine.turns.start()
            end()

        EXIT_AT_ONCE.redirect(exit_at_once)

    def run(self) -> None:
        awaited = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
        with (
            nullcontext()
            if all(thread.daemon for thread in awaited)
            else self._engine.turns.others_may_call()
        ):
            threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        if self._engine.is_rank:
            self._run_finalizers()

    def _run_finalizers(self) -> None:
        """Python would, as it clears its modules."""
        objects = gc.get_objects()
        kinds = set(filter(_has_users_finalizer, {id(type(each)): type(each) for each in objects}.values()))
        if kinds:
            self._finalized.extend(
                each for each in objects if type(each) in kinds and not gc.is_finalized(each)
            )
        if len(self._finalized) > 1:
            doubt = "the order in which several objects' __del__ run at exit is not simulated"
            self._rank.submitting.subscribe(lambda calls: wire.doubt(doubt))
        for each in self._finalized:
            try:
                each.__del__()  # type: ignore[attr-defined]
            except BaseException:
                traceback.print_exc()

    def report_unmade_calls(self) -> None:
        """Of the threads and processes that the rank leaves running."""
        settle([*other_threads(), *(descendants.children() if has_children() else ())])
        self._engine.turns.report_dropped_calls()
