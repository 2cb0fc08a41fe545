"""A call that a CUDA graph has captured. It is made at each replay, and not before."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from .. import _cuda
from .._cuda.graphs import Recording
from .._rank.payloads import Call
from .operations import FOR_EVER, HOST, Operation


class CapturedOperation(Operation):
    def __init__(
        self, graph: Recording, calls: Sequence[Call], submit: Callable[[Sequence[Call]], Operation]
    ) -> None:
        self.done, self.device = True, HOST
        self._latest: Operation | None = None
        held = [
            dataclasses.replace(
                call, inputs=list(map(graph.hold, call.inputs)), outputs=list(map(graph.hold, call.outputs))
            )
            for call in calls
        ]

        def make() -> None:
            self._latest = submit(held)

        graph.add(make)

    def _in_replays(self, action: Callable[[Operation], object]) -> None:
        if graph := _cuda.capture_in_progress():
            graph.add(lambda: self._latest and action(self._latest))

    def wait(self) -> None:
        self._in_replays(Operation.wait)

    def order_uses(self, on_host: bool = False) -> None:
        self._in_replays(lambda operation: operation.order_uses(on_host))

    def block(self, op: str, patience: float = FOR_EVER) -> bool:
        self.wait()
        return True
