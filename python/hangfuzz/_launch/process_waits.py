"""Waits between ranks outside torch.distributed: on a file lock, or on what their launcher has made for them.

Only one rank runs at a time, so one that would block sleeps in virtual time, and tries again.
"""

from __future__ import annotations

import fcntl
import math
import time
from collections.abc import Callable
from typing import Any

from .._base.events import Function
from .._base.processes import has_children
from .._hooks import files, processes
from .._rank import Rank, current, wire

_FIRST_SLEEP, _LONGEST_SLEEP = 0.01, 60.0
_FOR_EVER = 24 * 3600.0


def _poll(succeeds: Callable[[], bool], what: str, timeout: float | None = None) -> bool:
    slept, limit = 0.0, math.inf if timeout is None else timeout
    while not succeeds():
        if slept >= limit:
            return False
        if slept > _LONGEST_SLEEP and has_children():
            wire.doubt(
                f"a rank has waited long for {what}, perhaps for a child process, which needs real time"
            )
        if slept > _FOR_EVER:
            wire.wait_for_ever(wire.here())
        seconds = min(max(slept / 2, _FIRST_SLEEP), _LONGEST_SLEEP, limit - slept)
        time.sleep(seconds)
        slept += seconds
    return True


def _lock_file(proceed: Function, file: Any, operation: int, *args: Any) -> Any:
    if operation & (fcntl.LOCK_NB | fcntl.LOCK_UN) or not current().engine.on_main_thread_of_rank:
        return proceed(file, operation, *args)

    def succeeds() -> bool:
        try:
            proceed(file, operation | fcntl.LOCK_NB, *args)
        except BlockingIOError:
            return False
        return True

    _poll(succeeds, "a file lock")
    return None


class _Semaphore:
    """Stands for the one beneath each of multiprocessing's locks, events, barriers and queues."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def acquire(self, block: bool = True, timeout: float | None = None) -> Any:
        if not block or not current().engine.on_main_thread_of_rank:
            return self._real.acquire(block, timeout)
        return _poll(lambda: self._real.acquire(False), "a lock, event or queue of multiprocessing", timeout)

    __enter__ = acquire

    def __exit__(self, *error: object) -> None:
        self._real.release()


class ProcessWaits:
    def __init__(self, rank: Rank) -> None:
        self._engine = rank.engine
        for hook in files.LOCKS:
            hook.subscribe(_lock_file)

    def watch_launcher(self) -> None:
        """What a rank makes is for its own children, which run in real time."""
        processes.NEW_SEMAPHORE.subscribe(self._new_semaphore)
        processes.NEW_CONNECTION.subscribe(self._new_connection)
        processes.RECEIVE.subscribe(self._receive)
        processes.POLL.subscribe(self._poll_connection)

    def _is_launcher(self) -> bool:
        return self._engine.is_connected and not self._engine.is_rank

    def _new_semaphore(self, proceed: Function, lock: Any) -> None:
        if self._is_launcher():
            lock._semlock = _Semaphore(lock._semlock)
        proceed(lock)

    def _new_connection(self, proceed: Function, connection: Any, *args: Any, **kwargs: Any) -> None:
        connection._hangfuzz_joins_ranks = self._is_launcher()
        proceed(connection, *args, **kwargs)

    def _joins_ranks(self, connection: Any) -> bool:
        return getattr(connection, "_hangfuzz_joins_ranks", False) and self._engine.on_main_thread_of_rank

    def _receive(self, proceed: Function, connection: Any, *args: Any, **kwargs: Any) -> Any:
        if self._joins_ranks(connection):
            connection._poll(None)
        return proceed(connection, *args, **kwargs)

    def _poll_connection(self, proceed: Function, connection: Any, timeout: float | None) -> Any:
        if not self._joins_ranks(connection):
            return proceed(connection, timeout)
        return _poll(lambda: proceed(connection, 0), "a message from another process", timeout)
