"""Threads, and the ways of waiting for one."""

from .registry import Hook

START = Hook("threading:Thread.start", "snapshots and restarts")
SUBMIT = Hook("concurrent.futures.thread:ThreadPoolExecutor.submit", "noticing work for a background thread")
RUN = Hook("threading:Thread._bootstrap_inner", "showing simulated GPUs to threads")
_TURNS = "giving a background thread's calls their turn"
JOIN = Hook("threading:Thread.join", _TURNS)
WAIT_FOR_CONDITION = Hook("threading:Condition.wait", _TURNS)  # Queues and events have one.
WAITS = [
    JOIN,
    *(Hook(f"concurrent.futures:{name}", _TURNS) for name in ("Future.result", "Future.exception", "wait")),
]
