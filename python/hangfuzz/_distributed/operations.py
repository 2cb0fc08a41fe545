"""Calls in flight: hands them to the engine, and puts their results where they belong.

Under NCCL a host does not wait for a call. This one does, so as to have its values, until the
engine says that only its going on can move the job. It then runs ahead on values to come.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from .. import _cuda
from .._rank import Rank, current, wire
from .._rank.payloads import Call
from .._shrink import shape_only_payloads
from .._shrink.shape_only_payloads import Carrier
from .open_uses import OpenUse, OpenUses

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


class _Mark(NamedTuple):
    """What an event stands for."""

    ticket: Ticket | None  # None if no call was in flight.
    uses: list[OpenUse]


class Manner(NamedTuple):
    """How a back end makes a call."""

    is_nccl: bool
    mode: str  # "blocking", "async" or "batch".
    holds_host: bool  # To wait for it blocks the host, and not only a stream.
    meets_on_host: bool = False
    timeout: float = 0  # In seconds, if it is not the one that the group was made with.


class Operation:
    """A call, or a batch of sends and receives, from its submission until its results are in."""

    def __init__(self, calls: Sequence[Call], device: int, holds_host: bool) -> None:
        self._gpus = current().part(GpuListener)
        self.number, self.device = next(self._gpus.numbers), device
        self._group = calls[0].group
        self.done = False
        self.holds_host = holds_host
        self.ticket: Ticket
        self.arrival: _cuda.Arrival | None = None
        self.unfilled = 0
        self._regions: list[Carrier] = []
        self._results: list[tuple[Carrier, Sequence[Tensor]]] = []
        self.fields = [field for call in calls for field in self._prepare(call)]

    def _prepare(self, call: Call) -> list[object]:
        sample = next(itertools.chain(call.inputs, call.outputs), None)
        dtype, width, parts = _wire_type(sample, call.reduction)
        sizes = [sum(tensor.nbytes for tensor in side) for side in (call.inputs, call.outputs)]
        carry = shape_only_payloads.carrier_of(call)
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
        head = [call.group, call.op, dtype, call.reduction, call.listed, call.peer, call.tag, count]
        return [*head, *places, *splits]

    def _keep(self, region: Carrier) -> Carrier:
        self._regions.append(region)
        return region

    def _fill(self, region: Carrier, inputs: Sequence[Tensor]) -> None:
        if not self._gpus.ahead:
            region.store(inputs)
            return

        def store(values: Sequence[Tensor]) -> None:
            if not self.done:
                region.store(values)
            self.unfilled -= 1

        self.unfilled += 1
        _cuda.when_ready(inputs, store)

    def _outputs(self) -> list[Tensor]:
        return [tensor for _, tensors in self._results for tensor in tensors]

    def run_ahead(self) -> None:
        if self.done or self.arrival is not None:
            return
        if _cuda.may_run_ahead() and len(self._gpus.in_flight) < _LAUNCH_QUEUE_DEPTH:
            self.arrival = _cuda.expect(self._outputs())
            self._gpus.ahead[self.arrival] = self
            # The script may reshape or free the tensors before their values come.
            with _cuda.suspended():
                self._results = [(region, _blanks(tensors)) for region, tensors in self._results]
        else:
            self.block("read")

    def complete(self) -> None:
        self.done = True
        if (
            self.arrival is None and self._gpus.ahead
        ):  # Work that waits may still need the outputs' old values.
            self.arrival = _cuda.expect(self._outputs())
            self._results = [(region, _blanks(tensors)) for region, tensors in self._results]
        for region, tensors in self._results:
            region.load(tensors)
        if self.arrival is not None:
            self._gpus.ahead.pop(self.arrival, None)
            self.arrival.deliver(self._outputs())
        for region in self._regions:
            region.release()
        self._results = []

    def wait(self) -> None:
        """As Work.wait: under NCCL only the current stream waits."""
        self.order_uses()
        if self.done:
            return
        if self.holds_host:
            self.block("wait")
        else:
            wire.wait(*_stream(self.device), *self.ticket)
            self.run_ahead()

    def order_uses(self, on_host: bool = False) -> None:
        """What the current stream does from now on, or the whole rank, comes after this call."""
        uses = self._gpus.uses
        if on_host or self.holds_host:
            uses.close(uses.up_to(self._group, self.number))
        else:
            uses.order(uses.up_to(self._group, self.number), (self.device, _cuda.current_stream(self.device)))

    def block(self, op: str, patience: float = FOR_EVER) -> bool:
        if not self.done:
            wire.block(*self.ticket, op, patience)
        return self._seen_done()

    def poll(self) -> bool:
        if not self.done:
            wire.poll(*self.ticket)
        return self._seen_done()

    def _seen_done(self) -> bool:
        if self.done:
            self.order_uses(on_host=True)
        return self.done


def _blanks(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [torch.empty(tensor.shape, dtype=tensor.dtype) for tensor in tensors]


def _wire_type(sample: Tensor | None, reduction: str) -> tuple[str, int, int]:
    """The engine's type for a tensor, its width, and how many of it make one element."""
    if sample is None:
        return "u8", 1, 1
    dtype = _DTYPES.get(sample.dtype)
    if dtype is None and reduction != "none":
        wire.unsupported(f"a reduction of {sample.dtype} is not simulated")
    parts = 2 if dtype is not None and sample.is_complex() else 1
    return dtype or _BY_WIDTH[sample.element_size()], sample.element_size() // parts, parts


def _stream(device: int, stream: int | None = None) -> tuple[int, int]:
    if device == HOST:
        return HOST, 0
    return _cuda.physical_device(device), _cuda.current_stream(device) if stream is None else stream


def _order_of(call: Call, is_nccl: bool) -> object:
    """Equal for calls whose order matters. Gloo pairs each peer's sends, and its receives, on their own."""
    is_apart = not is_nccl and call.op in ("send", "recv")
    return (call.group, call.op, call.peer, call.tag) if is_apart else call.group


def submit(calls: Sequence[Call], device: int, manner: Manner) -> Operation:
    """`device` is HOST under Gloo, and to let NCCL choose."""
    is_nccl, mode = manner.is_nccl, manner.mode
    current().engine.await_turn({_order_of(call, is_nccl) for call in calls})
    with _cuda.suspended():
        if not is_nccl:
            _cuda.settle(tensor for call in calls for tensor in (*call.inputs, *call.outputs))
        current().submitting.emit(calls)
        operation = Operation(calls, device, manner.holds_host)
        gpus = current().part(GpuListener)
        gpus.uses.begin(calls, operation.number, stays_open=mode != "blocking")
    number = str(operation.number)
    gpus.in_flight[number] = operation
    late = operation.unfilled > 0
    answer = wire.submit(
        *_stream(device), number, mode, late, manner.timeout, manner.meets_on_host, *operation.fields
    )
    operation.ticket = answer[0], answer[1]
    if mode == "blocking":
        operation.run_ahead()
    return operation


class GpuListener(_cuda.Listener):
    """Holds the rank's calls in flight, and blocks it wherever a real host would wait for its GPU."""

    def __init__(self, rank: Rank) -> None:
        self.numbers = itertools.count()
        self.uses = rank.part(OpenUses)
        self.in_flight: dict[str, Operation] = {}
        self.ahead: dict[object, Operation] = {}  # By arrival: those that the host has run ahead of.
        rank.engine.listeners.update(completed=self._complete, fill=self._check_filled)

    def _complete(self, numbers: list[str]) -> None:
        with _cuda.suspended():
            for number in numbers:
                if " " in number:
                    shape_only_payloads.receive(number)
                else:
                    self.in_flight.pop(number).complete()

    def _check_filled(self, values: list[str]) -> None:
        operation = self.in_flight.get(values[0])
        if operation is not None and operation.unfilled:
            wire.doubt("a call's input came from a collective on another stream, which it did not wait for")

    def block_on_stream(self, device: int, stream: int) -> None:
        self.uses.close(self.uses.behind((device, stream)))
        if self.in_flight and current().engine.on_main_thread_of_rank:
            wire.block_on_stream(*_stream(device, stream))

    def block_on_device(self, device: int) -> None:
        self.uses.close_all()
        if self.in_flight and current().engine.on_main_thread_of_rank:
            wire.block_on_device(_cuda.physical_device(device))

    def record_event(self, device: int, stream: int) -> object:
        ticket = None
        if self.in_flight and current().engine.on_main_thread_of_rank:
            ticket = cast(Ticket, tuple(wire.record_event(*_stream(device, stream))))
        return _Mark(ticket, self.uses.behind((device, stream)))

    def wait_event(self, device: int, stream: int, mark: object) -> None:
        ticket, uses = cast(_Mark, mark)
        self.uses.order(uses, (device, stream))
        if ticket and self.in_flight and current().engine.on_main_thread_of_rank:
            wire.wait_event(*_stream(device, stream), *ticket)

    def block_on_event(self, mark: object) -> None:
        ticket, uses = cast(_Mark, mark)
        self.uses.close(uses)
        if ticket and self.in_flight:
            wire.block(*ticket, "synchronize", FOR_EVER)

    def event_done(self, mark: object) -> bool:
        ticket, uses = cast(_Mark, mark)
        is_done = not (ticket and self.in_flight) or wire.poll(*ticket) == ["1"]
        self.uses.close(uses if is_done else [])
        return is_done

    def await_arrival(self, arrival: object) -> None:
        if arrival in self.ahead:
            self.ahead[arrival].block("read")
