"""Calls in flight: hands them to the engine, and puts their results where they belong.

Under NCCL a host does not wait for a call. This one does, so as to have its values, until the
engine says that only its going on can move the job. It then runs ahead on values to come.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from .. import _gpu
from .._size import parcels
from .._size.parcels import Carrier
from . import engine

HOST = -1
FOR_EVER = -1.0
ANY_COUNT = -1
# A real host blocks when about this many kernels are queued.
_LAUNCH_QUEUE_DEPTH = 1024

_DTYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "bool",
    torch.complex64: "f32",
    torch.complex128: "f64",
}
_BY_WIDTH = {1: "u8", 2: "i16", 4: "i32", 8: "i64"}

Ticket = tuple[str, str]


@dataclass
class Call:
    """One call in the engine's terms (loop/driver.hpp). Counts are of the tensors' elements."""

    group: int
    op: str
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()
    count: int = 0
    reduction: str = "none"
    peer: int = -1
    tag: int = 0
    splits: Sequence[int] = ()  # The input's, then the output's.


def holds_host(calls: Sequence[Call], device: int) -> bool:
    """Whether to wait for these blocks the host, and not only a stream."""
    return device == HOST or calls[0].op == "barrier"


class Operation:
    """A call, or a batch of sends and receives, from its submission until its results are in."""

    def __init__(self, calls: Sequence[Call], device: int) -> None:
        self.device = device
        self.done = False
        self.holds_host = holds_host(calls, device)
        self.ticket: Ticket
        self.arrival: _gpu.Arrival | None = None
        self.unfilled = 0
        self._regions: list[Carrier] = []
        self._results: list[tuple[Carrier, Sequence[Tensor]]] = []
        self.fields = [field for call in calls for field in self._prepare(call)]

    def _prepare(self, call: Call) -> list[object]:
        sample = next(itertools.chain(call.inputs, call.outputs), None)
        dtype, width, parts = _wire_type(sample, call.reduction)
        sizes = [sum(tensor.nbytes for tensor in side) for side in (call.inputs, call.outputs)]
        carry = parcels.carrier_of(call)
        if call.op in ("all_reduce", "broadcast"):
            source = target = self._keep(carry(max(sizes)))
            places = [source.offset, max(sizes) // width] * 2
        else:
            source, target = self._keep(carry(sizes[0])), self._keep(carry(sizes[1]))
            places = [source.offset if call.inputs else -1, sizes[0] // width]
            places += [target.offset if call.outputs else -1, sizes[1] // width]
        if call.inputs:
            self._fill(source, call.inputs)
        if call.outputs:
            self._results.append((target, call.outputs))
        count = ANY_COUNT if call.splits else call.count * parts
        splits = [split * parts for split in call.splits]
        return [call.group, call.op, dtype, call.reduction, call.peer, call.tag, count, *places, *splits]

    def _keep(self, region: Carrier) -> Carrier:
        self._regions.append(region)
        return region

    def _fill(self, region: Carrier, inputs: Sequence[Tensor]) -> None:
        if not _ahead:
            region.store(inputs)
            return

        def store(values: Sequence[Tensor]) -> None:
            if not self.done:
                region.store(values)
            self.unfilled -= 1

        self.unfilled += 1
        _gpu.when_ready(inputs, store)

    def _outputs(self) -> list[Tensor]:
        return [tensor for _, tensors in self._results for tensor in tensors]

    def run_ahead(self) -> None:
        if self.done or self.arrival is not None:
            return
        if _gpu.may_run_ahead() and len(_in_flight) < _LAUNCH_QUEUE_DEPTH:
            self.arrival = _gpu.expect(self._outputs())
            _ahead[self.arrival] = self
            # The script may reshape or free the tensors before their values come.
            with _gpu.suspended():
                self._results = [(region, _blanks(tensors)) for region, tensors in self._results]
        else:
            self.block("read")

    def complete(self) -> None:
        self.done = True
        if self.arrival is None and _ahead:  # Work that waits may still need the outputs' old values.
            self.arrival = _gpu.expect(self._outputs())
            self._results = [(region, _blanks(tensors)) for region, tensors in self._results]
        for region, tensors in self._results:
            region.load(tensors)
        if self.arrival is not None:
            _ahead.pop(self.arrival, None)
            self.arrival.deliver(self._outputs())
        for region in self._regions:
            region.release()
        self._results = []

    def wait(self) -> None:
        """As Work.wait: under NCCL only the current stream waits."""
        if self.done:
            return
        if self.holds_host:
            self.block("wait")
        else:
            engine.ask("call.wait", engine.here(), *_stream(self.device), *self.ticket)
            self.run_ahead()

    def block(self, op: str, patience: float = FOR_EVER) -> bool:
        if not self.done:
            engine.ask("call.block", engine.here(), *self.ticket, op, patience)
        return self.done

    def poll(self) -> bool:
        if not self.done:
            engine.ask("call.poll", engine.here(), *self.ticket)
        return self.done


_numbers = itertools.count()
_in_flight: dict[str, Operation] = {}
_ahead: dict[object, Operation] = {}  # By arrival: those that the host has run ahead of.
on_submit: list[Callable[[Sequence[Call]], None]] = []


def _blanks(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [torch.empty(tensor.shape, dtype=tensor.dtype) for tensor in tensors]


def _wire_type(sample: Tensor | None, reduction: str) -> tuple[str, int, int]:
    """The engine's type for a tensor, its width, and how many of it make one element."""
    if sample is None:
        return "u8", 1, 1
    dtype = _DTYPES.get(sample.dtype)
    if dtype is None and reduction != "none":
        engine.unsupported(f"a reduction of {sample.dtype} is not simulated")
    parts = 2 if dtype is not None and sample.is_complex() else 1
    return dtype or _BY_WIDTH[sample.element_size()], sample.element_size() // parts, parts


def _stream(device: int, stream: int | None = None) -> tuple[int, int]:
    if device == HOST:
        return HOST, 0
    return _gpu.physical_device(device), _gpu.current_stream(device) if stream is None else stream


def _order_of(call: Call, is_nccl: bool) -> object:
    """Equal for calls whose order matters. Gloo pairs each peer's sends, and its receives, on their own."""
    is_apart = not is_nccl and call.op in ("send", "recv")
    return (call.group, call.op, call.peer, call.tag) if is_apart else call.group


def submit(calls: Sequence[Call], device: int, mode: str, is_nccl: bool) -> Operation:
    """`mode` is "blocking", "async" or "batch". `device` is HOST under Gloo, and to let NCCL choose."""
    engine.await_turn({_order_of(call, is_nccl) for call in calls})
    with _gpu.suspended():
        if not is_nccl:
            _gpu.settle(tensor for call in calls for tensor in (*call.inputs, *call.outputs))
        for listener in on_submit:
            listener(calls)
        operation = Operation(calls, device)
    number = str(next(_numbers))
    _in_flight[number] = operation
    late = operation.unfilled > 0
    answer = engine.ask("submit", engine.here(), *_stream(device), number, mode, late, *operation.fields)
    operation.ticket = answer[0], answer[1]
    if mode == "blocking":
        operation.run_ahead()
    return operation


def _complete(numbers: list[str]) -> None:
    with _gpu.suspended():
        for number in numbers:
            if " " in number:
                parcels.receive(number)
            else:
                _in_flight.pop(number).complete()


def _check_filled(values: list[str]) -> None:
    operation = _in_flight.get(values[0])
    if operation is not None and operation.unfilled:
        engine.tell(
            "doubt", "a call's input came from a collective on another stream, which it did not wait for"
        )


engine.listeners.update(completed=_complete, fill=_check_filled)


class Listener(_gpu.Listener):
    """Blocks the rank in the engine wherever a real host would wait for its GPU."""

    def block_on_stream(self, device: int, stream: int) -> None:
        if _in_flight and engine.on_main_thread_of_rank():
            engine.ask("call.block_stream", engine.here(), *_stream(device, stream))

    def block_on_device(self, device: int) -> None:
        if _in_flight and engine.on_main_thread_of_rank():
            engine.ask("call.block_device", engine.here(), _gpu.physical_device(device))

    def record_event(self, device: int, stream: int) -> object:
        if not _in_flight or not engine.on_main_thread_of_rank():
            return None
        return tuple(engine.ask("call.record_event", engine.here(), *_stream(device, stream)))

    def wait_event(self, device: int, stream: int, mark: object) -> None:
        if mark and _in_flight and engine.on_main_thread_of_rank():
            engine.ask("call.wait_event", engine.here(), *_stream(device, stream), *cast(Ticket, mark))

    def block_on_event(self, mark: object) -> None:
        if mark and _in_flight:
            engine.ask("call.block", engine.here(), *cast(Ticket, mark), "synchronize", FOR_EVER)

    def event_done(self, mark: object) -> bool:
        return not (mark and _in_flight) or engine.ask("call.poll", engine.here(), *cast(Ticket, mark)) == [
            "1"
        ]

    def await_arrival(self, arrival: object) -> None:
        if arrival in _ahead:
            _ahead[arrival].block("read")

    def unsupported(self, cause: str) -> None:
        engine.unsupported(cause)
