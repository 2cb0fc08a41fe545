"""What a collective carries when tensors may be shape-only.

A large call moves no values. Each member posts the pieces that describe its input, and
works out its own output from those of all. A small call moves real values, made up where need be.
script/shape_only_payloads.hpp is the other end.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .. import _cuda
from .._base.events import returning
from .._rank import current, wire
from .._rank.payloads import Call, Region
from . import storages, summaries, values
from .storages import ShapeOnly
from .summaries import Piece, Summary

# Real values that are really reduced inside a large call, such as a flag that rides behind the gradients.
_MAX_REDUCED_BYTES = 256
_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sum": lambda stacked: stacked.sum(0),
    "avg": lambda stacked: stacked.mean(0),
    "product": lambda stacked: stacked.prod(0),
    "min": lambda stacked: stacked.amin(0),
    "max": lambda stacked: stacked.amax(0),
}


class _RealValues(Region):
    def store(self, tensors: Sequence[Tensor]) -> None:
        with _cuda.suspended():
            super().store([values.realised(tensor) for tensor in tensors])
            for tensor in tensors:
                storages.settle_as_shared(tensor)

    def load(self, tensors: Sequence[Tensor]) -> None:
        real = [torch.empty(t.shape, dtype=t.dtype) if storages.is_shape_only(t) else t for t in tensors]
        super().load(real)
        for target, loaded in zip(tensors, real, strict=True):
            if loaded is target:
                storages.settle_as_shared(target)
            else:
                values.write_back(target, loaded)


class Description:
    """Takes the place of a call's regions."""

    def __init__(self, call: Call, dtype: torch.dtype) -> None:
        self._state = current().part(ShapeOnly)
        self._number = next(self._state.payload_numbers)
        self.offset = -2 - self._number
        self._op, self._reduction, self._dtype = call.op, call.reduction, dtype
        self._share = call.count * dtype.itemsize
        self._splits = [split * dtype.itemsize for split in call.splits[: len(call.splits) // 2]]
        self._own = ""
        self.place = 0
        self.texts: list[str] = []
        self._state.payloads[self._number] = self
        if not call.inputs:
            self._post([])

    def _post(self, parts: list[list[Piece]]) -> None:
        self._own = ",".join(map(summaries.pack, parts)) or "-"
        wire.shape_only_payload(self._number, self._own)

    def store(self, tensors: Sequence[Tensor]) -> None:
        with _cuda.suspended():
            pieces = summaries.join(map(_describe_input, tensors))
        if self._reduction != "none":
            pieces = _condense(pieces)
        ends = list(itertools.accumulate(self._splits, initial=0))
        self._post([summaries.cut(pieces, *bounds) for bounds in itertools.pairwise(ends)] or [pieces])

    def load(self, tensors: Sequence[Tensor]) -> None:
        self.texts[self.place] = self._own  # It may have been computed only as this call completed.
        parts = [text.split(",") for text in self.texts if text not in ("", "-")]
        inputs = [summaries.unpack(part[self.place if self._splits else 0]) for part in parts]
        pieces = summaries.join(inputs) if self._reduction == "none" else self._reduce(inputs)
        start = self.place * self._share if self._op in ("reduce_scatter", "scatter") else 0
        for tensor in tensors:
            values.assign(tensor, summaries.cut(pieces, start, start + tensor.nbytes))
            storages.settle_as_shared(tensor)
            start += tensor.nbytes

    def release(self) -> None:
        self._state.payloads.pop(self._number, None)

    def _reduce(self, inputs: list[list[Piece]]) -> list[Piece]:
        reduce = _REDUCTIONS[self._reduction]
        merged = list(map(summaries.merge, inputs))
        if all(part.constant is not None for part in merged):
            numbers = torch.tensor([part.constant for part in merged], dtype=torch.float64)
            total = summaries.constant(reduce(numbers).item())
        else:
            total = Summary(hash(tuple(part.digest for part in merged)), max(part.level for part in merged))
        pieces = [Piece(0, inputs[0][-1].end, 0, total)]
        for start, end in sorted({piece[:2] for part in inputs for piece in part if piece.data is not None}):
            real = [values.from_pieces(summaries.cut(part, start, end), self._dtype) for part in inputs]
            summaries.paste(pieces, values.describe(reduce(torch.stack(real)), sys.maxsize), start)
        return pieces


def _describe_input(tensor: Tensor) -> list[Piece]:
    pieces = values.describe(tensor, max(storages.threshold(), _MAX_REDUCED_BYTES // tensor.itemsize + 1))
    if pieces and pieces[0].data is None and not storages.is_shape_only(tensor):
        storages.write(tensor, pieces[0].summary)  # As the others will see it.
    storages.settle_as_shared(tensor)
    return pieces


def _condense(pieces: list[Piece]) -> list[Piece]:
    def stays_real(piece: Piece) -> bool:
        return piece.data is not None and len(piece.data) <= _MAX_REDUCED_BYTES

    condensed = []
    for real, group in itertools.groupby(pieces, stays_real):
        run = list(group)
        condensed += run if real else [Piece(run[0].start, run[-1].end, run[0].start, summaries.merge(run))]
    return condensed


Carrier = Region | Description


def carrier_of(call: Call) -> Callable[[int], Carrier]:
    """What makes a call's regions, given their sizes. Members whose calls agree decide alike."""
    if storages.threshold() == sys.maxsize:
        return Region
    sample = next(itertools.chain(call.inputs, call.outputs), None)
    if sample is None or not sample.dtype.is_floating_point:
        return _RealValues
    if not call.splits and call.count < storages.threshold():
        return _RealValues
    return returning(Description(call, sample.dtype))


def receive(field: str) -> None:
    """Takes the members' descriptions for a call that is about to be completed."""
    number, place, *texts = field.split(" ")
    description = current().part(ShapeOnly).payloads[int(number)]
    description.place, description.texts = int(place), texts
