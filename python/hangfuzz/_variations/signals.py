"""A signal that warns of the job's end, and reaches the ranks a step apart."""

from __future__ import annotations

import functools
import signal
import threading
import time
from typing import Any

import torch.distributed as dist

from .. import _cuda
from .._base.events import Function
from .._base.ownership import is_jobs, is_users
from .._hooks import threads
from .._hooks.processes import SET_SIGNAL_HANDLER
from .._hooks.registry import calling_frame
from .._rank import Point, Rank, named_for

# What schedulers and launchers send before they pre-empt a job.
_WARNINGS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_NO_RANK = -1
_SECONDS_FOR_A_TIMER = 1.0


@functools.cache
def _point(number: signal.Signals, by_user: bool) -> Point:
    story = f"{number.name} reaches rank {{value}} in step {{occurrence}}, and the other ranks a step later"
    return Point(named_for(f"signal.arrives:{number.name}", by_user), "signal", story, shared=True)


class _Alarm(threading.Event):
    """A timer's event, whose wait can be ended without cancelling the timer."""

    def __init__(self, due: float) -> None:
        super().__init__()
        self.due, self.woken = due, threading.Event()

    def set(self) -> None:
        super().set()
        self.woken.set()

    def wait(self, timeout: float | None = None) -> bool:
        self.woken.wait(timeout)
        return self.is_set()


class Signals:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._handled: dict[signal.Signals, bool] = {}  # Whether by the user's own code.
        self._on_its_way: signal.Signals | None = None
        self._was_sent = self._handler_left = False
        self._timers: list[tuple[_Alarm, threading.Timer]] = []  # That a handler has started.
        SET_SIGNAL_HANDLER.subscribe(self._set_handler)
        rank.steps.before_step.subscribe(self._before_step)
        rank.ending.subscribe(self._finish)

    def _set_handler(self, proceed: Function, signalnum: Any, handler: Any) -> Any:
        previous = proceed(signalnum, handler)
        code = getattr(getattr(handler, "func", handler), "__code__", None)
        files = [part.co_filename for part in (code, getattr(calling_frame(), "f_code", None)) if part]
        if signalnum in _WARNINGS and callable(handler) and any(map(is_jobs, files)):
            number = signal.Signals(signalnum)
            self._handled[number] = self._handled.get(number) or any(is_users[file] for file in files)
        return previous

    def _start_thread(self, proceed: Function, thread: threading.Thread) -> None:
        """A timer waits in real time, and so would outlast the run."""
        if isinstance(thread, threading.Timer):
            thread.finished = alarm = _Alarm(time.monotonic() + thread.interval)
            self._timers.append((alarm, thread))
        proceed(thread)

    def _deliver(self, number: signal.Signals) -> None:
        self._handler_left = True  # By an exception or by os._exit, unless it returns.
        with _cuda.active(), threads.START.subscribed(self._start_thread):  # Inside torch's `backward`.
            signal.raise_signal(number)
        self._handler_left = False

    def _before_step(self) -> None:
        for alarm, timer in self._timers:
            if not alarm.woken.is_set() and time.monotonic() >= alarm.due:
                alarm.woken.set()
                timer.join(_SECONDS_FOR_A_TIMER)
        if self._on_its_way is not None:
            number, self._on_its_way = self._on_its_way, None
            self._deliver(number)
        if self._was_sent or not self._handled or not dist.is_initialized():
            return
        for number, by_user in sorted(self._handled.items()):
            if not callable(signal.getsignal(number)):
                continue
            first = self._rank.choose(_point(number, by_user), _NO_RANK, _NO_RANK, dist.get_world_size() - 1)
            if first != _NO_RANK:
                self._was_sent = True
                if first == dist.get_rank():
                    self._deliver(number)
                else:
                    self._on_its_way = number
                return

    def _finish(self) -> None:
        """A rank that only exits on the signal leaves the others waiting, as with no handler: no hang."""
        if self._handler_left:
            self._handler_left = False
            self._rank.driver.cut("")
