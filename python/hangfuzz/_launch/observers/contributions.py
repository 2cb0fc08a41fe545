"""The values that each line gives to its reductions, whose order may follow the hash seed."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ... import _cuda
from ..._rank import Rank, wire
from ..._rank.payloads import Call
from ..._shrink.digests import digest_of

_STEPS_PER_LINE = 4
_MAX_VALUES = 1 << 14  # For each line and step.


class Contributions:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        # By op, line and step.
        self._contributions: dict[tuple[str, int], dict[int, list[torch.Tensor]]] = {}
        rank.submitting.subscribe(self._note_contribution)

    def _note_contribution(self, calls: Sequence[Call]) -> None:
        call = calls[0]
        if call.reduction == "none" or any(map(_cuda.is_pending, call.inputs)) or call.inputs[0].is_complex():
            return
        by_step = self._contributions.setdefault((call.op, wire.here()), {})
        if self._rank.steps.passes in by_step or len(by_step) < _STEPS_PER_LINE:
            values = by_step.setdefault(self._rank.steps.passes, [])
            if sum(map(len, values)) < _MAX_VALUES:
                # Of a long tensor a few values stand for the rest.
                values.append(call.inputs[0].detach().flatten()[: _MAX_VALUES // 64].double().clone())

    def report(self) -> None:
        """Call it with the GPUs suspended."""
        for (op, site), by_step in self._contributions.items():
            for values in map(torch.cat, by_step.values()):
                wire.contribution(op, site, digest_of([values]), digest_of([values.sort().values]))
