"""Tells the engine of the rank's tests: operands for a survey, and outcomes to explain a finding."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from ... import _cuda
from ..._base.batches import leaves_of
from ..._base.events import Function
from ..._hooks.distributed import PICKLE_OBJECT
from ..._rank import Rank, wire
from ..._rank.payloads import Call
from ..._source.conditions import Test
from .operands import Number, is_distinctive, number_of

_MAX_SURVEYED_VISITS, _MAX_EXPLAINED_VISITS = 256, 4096
_MAX_SENT_NUMBERS = 64  # In a call. A larger one holds data, and no decision.


class Log:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._is_on = self._for_survey = False
        self._described: set[str] = set()
        rank.submitting.subscribe(self._note_calls)
        PICKLE_OBJECT.subscribe(self._note_object)

    def switch(self, is_on: bool, for_survey: bool) -> None:
        self._is_on, self._for_survey = is_on, for_survey

    def wants(self, test: Test, visit: int, operands: object) -> bool:
        if self._for_survey:
            return operands is not None and visit < _MAX_SURVEYED_VISITS
        return self._is_on and test.decides and visit < _MAX_EXPLAINED_VISITS

    def add(
        self,
        test: Test,
        visit: int,
        outcome: bool,
        operands: Sequence[Number] | None,
        period: int,
        origin: int,
    ) -> None:
        if test.key not in self._described:
            self._described.add(test.key)
            wire.test(test.key, wire.here(), test.file, test.operator, test.left, test.right, test.ends_loop)
        sides = ((float(number), type(number) is int, is_distinctive(number)) for number in operands or ())
        progress = self._rank.steps.passes, self._rank.driver.calls
        outcome ^= test.negated and not self._for_survey  # A report gives it as the line reads.
        wire.test_visit(test.key, visit, outcome, *progress, period, origin, *itertools.chain(*sides))

    def _note_sent(self, values: Iterable[object], whole_only: bool) -> None:
        numbers = (number_of(value) for value in itertools.islice(values, _MAX_SENT_NUMBERS))
        kept = [float(n) for n in numbers if n is not None and (not whole_only or n % 1 == 0)]
        if kept and self._rank.may_vary:
            wire.numbers_sent(self._rank.steps.passes, *kept)

    def _note_calls(self, calls: Sequence[Call]) -> None:
        """Counts that other ranks receive as they are, and all that goes into a vote by extremes."""
        for call in calls if self._for_survey else ():
            for tensor in call.inputs if call.reduction in ("none", "min", "max") else ():
                if tensor.numel() <= _MAX_SENT_NUMBERS and tensor.element_size() > 1:
                    self._note_sent(_elements(tensor), whole_only=call.reduction == "none")

    def _note_object(self, proceed: Function, sent: object, *args: Any, **kwargs: Any) -> Any:
        if self._for_survey:
            self._note_sent(leaves_of(sent), whole_only=True)
        return proceed(sent, *args, **kwargs)


def _elements(tensor: Tensor) -> Iterable[object]:
    with _cuda.suspended():
        return () if _cuda.is_pending(tensor) else tensor.flatten().tolist()
