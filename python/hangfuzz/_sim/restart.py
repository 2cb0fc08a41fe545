"""A rank's part in a job that is started again on its own files. python/restart.hpp is the other end."""

from __future__ import annotations

import dis
import os
import threading
import time
from collections.abc import Set
from types import CodeType

from .._script import looks
from .._script.ownership import is_users
from .._script.patching import Function, wrap
from .._vary import timing
from . import clock, engine
from .forking import Birth

_COUNTERS = {"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"}

_birth: Birth
_counts_restarts = False
_has_writer_thread = False
_may_be_killed = True


def _report() -> list[object]:
    # A script that goes by the count has no need to look before its second life.
    return [time.time(), *looks.stop(), *(["/"] if _counts_restarts else [])]


def _before_step() -> None:
    global _may_be_killed
    if _may_be_killed:
        answer = engine.ask("job.step", engine.here(), timing.steps + 1, _has_writer_thread, *_report())
        _may_be_killed = answer == ["1"]


def _start_thread(original: Function, thread: threading.Thread) -> None:
    global _has_writer_thread
    # Python waits for such a thread before it exits, as it must for one that saves.
    _has_writer_thread |= timing.steps > 0 and not thread.daemon
    original(thread)


def install() -> None:
    looks.install()
    wrap(threading.Thread, "start", _start_thread)


def start(birth: Birth, variables_read: Set[str]) -> None:
    global _birth, _counts_restarts
    _birth = birth
    _counts_restarts = not _COUNTERS.isdisjoint(variables_read)
    if birth.restarts:  # A folder that is named by the time must not be the first life's.
        clock.skip(max(birth.restarted_at - time.time(), 0))
        looks.history = looks.history or looks.History()
    if birth.may_restart:
        looks.start()
    if birth.may_restart and not birth.is_launcher:
        timing.before_step.insert(0, _before_step)  # Ahead of --steps, whose last step may have saved.


def finish(site: int) -> None:
    if _birth.may_restart:
        engine.ask("job.exit", site, *_report())


def _code_that_raised(error: BaseException) -> CodeType | None:
    """The code whose `raise` or `assert` made the error. None if an operation failed."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return None
    code = last.tb_frame.f_code
    return code if dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS" else None


def refusal_evidence(error: BaseException) -> list[object]:
    """Empty unless this may be a restarted job that will not start over its own output.

    The engine has the last word, since it knows which files the job wrote.
    """
    history = looks.history
    if history is None:
        return []
    raiser = _code_that_raised(error)
    is_own = isinstance(error, SystemExit) or (raiser is not None and is_users[raiser.co_filename])
    is_deliberate = is_own or raiser in history.last_callers
    lacks_a_file = history.last_was_missing or isinstance(error, FileNotFoundError)
    if isinstance(error, FileExistsError) or (is_deliberate and timing.steps == 0 and not lacks_a_file):
        return [is_own, *sorted(map(os.path.realpath, history.files_read))]
    return []
