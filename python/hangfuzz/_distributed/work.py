"""The handle of an asynchronous call, and its future.

A future's callbacks may make further calls, so all ranks must run them at the same place in their
programs. A future is therefore completed only where something waits for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._base.events import Function
from .._hooks import distributed
from .._rank import Rank, current, wire
from . import imitation
from .operations import HOST, Operation


@dataclass(frozen=True)
class Clock:
    """What a call's waits need to know of its timeouts."""

    start: float
    own: timedelta | None = None  # The call's, if its waits raise at that. The engine keeps any other.
    has_watchdog: bool = False


class Work(dist.Work):
    def __init__(
        self,
        operations: Sequence[Operation],
        results: Sequence[Tensor] = (),
        afterwards: Callable[[], None] | None = None,
        clock: Clock | None = None,
    ) -> None:
        super().__init__()
        self._futures = current().part(Futures)
        self.operations = list(operations)
        self.clock = clock
        self.sender: int | None = None  # Of a receive.
        self._results = list(results)
        self._afterwards = afterwards
        self._was_waited_for = False
        self._future: torch.futures.Future[Any] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        for operation in self.operations:
            if limit := timeout or (self.clock and self.clock.own):
                self._wait_within(operation, limit.total_seconds(), from_call=not timeout)
            else:
                operation.wait()
            if self._future is not None:  # Other streams may wait for that, which is not seen here.
                operation.order_uses(on_host=True)
        if self._afterwards is not None:
            afterwards, self._afterwards = self._afterwards, None
            afterwards()
        self._was_waited_for = True
        if self in self._futures.unfinished and self._future is not None:
            self._futures.unfinished.remove(self)
            self._future.set_result(self._results)
        return True

    def _wait_within(self, operation: Operation, seconds: float, from_call: bool) -> None:
        rank, clock = current(), self.clock or Clock(current().engine.now)
        # NCCL counts from the call's making, and Gloo from the wait's.
        spent = rank.engine.now - clock.start if from_call or operation.device != HOST else 0
        if operation.block("wait", max(seconds - spent, 0)):
            return
        error = dist.DistBackendError(f"Operation timed out after {seconds:g} s")
        if clock.has_watchdog:
            site = wire.here()

            def abort(*calls: object) -> None:
                wire.fail(site, True, f"{error}, and then NCCL's watchdog ends the process", "")

            rank.submitting.subscribe(abort)
            rank.ending.subscribe(abort)
        raise error

    def synchronize(self) -> None:
        self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return all(operation.poll() for operation in self.operations)

    def is_success(self) -> bool:
        return True

    def exception(self) -> None:
        return None

    def result(self) -> list[Tensor]:
        return self._results

    def source_rank(self) -> int:
        if self.sender is None:
            raise RuntimeError("sourceRank() may only be called on the work of a receive")
        return self.sender

    _source_rank = source_rank

    def get_future_result(self) -> torch.futures.Future[int]:
        """A call that fails ends the run, so the result is always WorkResult.SUCCESS."""
        return self.get_future().then(lambda _: 0)

    def get_future(self) -> torch.futures.Future[Any]:
        if self._future is None:
            self._future = torch.futures.Future()
            self._futures.unfinished.append(self)
            if self._was_waited_for:
                self.wait()
            elif torch._C._current_autograd_node() is not None:
                # DDP's reducer waits for its futures in C++, in a callback that it queues after this one.
                torch.autograd.Variable._execution_engine.queue_callback(self._wait_before_reducer)
            elif torch._C._current_graph_task_id() != -1:
                self.wait()
        return self._future

    def _wait_before_reducer(self) -> None:
        self.wait()
        while self._futures.given_to_reducer:
            self._futures.given_to_reducer.pop(0).wait()


imitation.imitate(Work, dist.Work, inherited=["boxed"], own=["_wait_before_reducer", "_wait_within"])


_is_done = torch._C.Future.done


class Futures:
    def __init__(self, rank: Rank) -> None:
        self._engine = rank.engine
        self.unfinished: list[Work] = []  # Those whose futures are not complete, oldest first.
        self.given_to_reducer: list[Any] = []  # From a buffer hook. The next backward waits for them.
        self._lent_to_reducers: dict[int, Work] = {}  # C++ alone would not keep their Python half alive.
        distributed.LEND_WORK.subscribe(self._lend_to_reducer)
        distributed.GIVE_FUTURES.subscribe(self._give_to_reducer)
        distributed.WAIT_FOR_FUTURE.subscribe(self._wait_for_future)
        distributed.POLL_FUTURE.subscribe(self._poll_future)

    def wait_for_all(self) -> None:
        while self.unfinished:
            self.unfinished[0].wait()

    def _wait_for_future(self, proceed: Function, future: Any) -> Any:
        if self._engine.on_main_thread_of_rank:
            while self.unfinished and not _is_done(future):
                next((work for work in self.unfinished if work._future is future), self.unfinished[0]).wait()
            with self._engine.turns.others_may_call():
                return proceed(future)
        return proceed(future)

    def _poll_future(self, proceed: Function, future: Any) -> Any:
        while self.unfinished and not proceed(future) and self._engine.on_main_thread_of_rank:
            if not self.unfinished[0].is_completed():
                break
            self.unfinished[0].wait()
        return proceed(future)

    def _give_to_reducer(self, proceed: Function, reducer: Any, futures: list[Any]) -> None:
        self.given_to_reducer.extend(futures)
        proceed(reducer, futures)

    def _lend_to_reducer(self, proceed: Function, reducer: Any, work: Work, *args: Any) -> None:
        self._lent_to_reducers[id(reducer)] = work
        proceed(reducer, work, *args)
