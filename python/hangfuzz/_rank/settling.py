"""Lets threads and processes run until they block, so that the machine's load does not decide a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic, sleep  # The real ones: this is imported before any is hooked.

from .._base.descriptors import read_text

_MAX_SECONDS = 0.5
_POLL_SECONDS = 0.001
_QUIET_POLLS = 3  # A thread that only waits for Python's lock seems blocked for a moment.


def _is_running(task: int) -> bool:
    try:
        return read_text(f"/proc/{task}/stat").rpartition(") ")[2].startswith(("R", "D"))
    except OSError:  # It has ended.
        return False


def settle(tasks: Sequence[int]) -> None:
    """Takes the kernel's numbers of the threads and processes."""
    deadline = monotonic() + _MAX_SECONDS
    quiet = 0
    while tasks and quiet < _QUIET_POLLS and monotonic() < deadline:
        sleep(_POLL_SECONDS)
        quiet = 0 if any(map(_is_running, tasks)) else quiet + 1
