"""A rank's part in a job that is started again on its own files. python/restart.hpp is the other end."""

from __future__ import annotations

import re
import threading
import time
import traceback
from collections.abc import Set

from .._script import looks
from .._script.patching import Function, wrap
from .._vary import timing
from . import clock, engine
from .forking import Birth

_COUNTERS = {"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"}
_RAISES = re.compile(r"(^|[:;] *)(raise|assert) ")
# In the error or its line. A bare `assert os.path.exists(...)` is about a file that is missing.
_WILL_NOT_OVERWRITE = re.compile(r"already|not empty|overwrit| exists\b|assert not .*exists", re.IGNORECASE)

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
    if birth.may_restart:
        looks.start()
    if birth.may_restart and not birth.is_launcher:
        timing.before_step.insert(0, _before_step)  # Ahead of --steps, whose last step may have saved.


def finish(site: int) -> None:
    if _birth.may_restart:
        engine.ask("job.exit", site, *_report())


def _is_refusal(error: BaseException) -> bool:
    """Whether the script stops on purpose, as one does that was not meant to be run twice in one folder."""
    if isinstance(error, (FileExistsError, SystemExit)):
        return True
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    on_purpose = bool(_RAISES.search(line)) and not isinstance(error, FileNotFoundError)
    return on_purpose and _WILL_NOT_OVERWRITE.search(f"{error} {line}") is not None


def excuses(error: BaseException) -> bool:
    """Whether this is the job's second life, and its error no fault unless the ranks disagree."""
    return _birth.restarts > 0 and (not _birth.errors_count or _is_refusal(error))
