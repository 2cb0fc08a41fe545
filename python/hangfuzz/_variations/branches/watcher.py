"""What instrumented code calls in place of its tests."""

from __future__ import annotations

import operator
from collections import Counter, deque
from collections.abc import Set
from typing import Any

import torch
from torch import Tensor

from ..._base.ownership import jobs_frames
from ..._rank import Point, Rank
from ..._source.conditions import Test
from .log import Log
from .operands import (
    CONTAINERS,
    Number,
    Remainder,
    count_in,
    digest_of_values,
    extreme_of,
    is_array,
    number_of,
    set_only,
    size_of,
)
from .plan import BranchPlan
from .turns import Turns

_REMEMBERED_MASKS = 16
_MAX_PERIOD = 10**12


class Watcher:
    def __init__(self, rank: Rank, plan: BranchPlan, log: Log, libraries: Set[str]) -> None:
        self._rank, self._log, self._agreed = rank, log, plan.agreed
        self._breakpoint, self._forced = plan.breakpoint, plan.forced
        self._turns = Turns(rank, plan, libraries) if plan.turns or plan.jumps else None
        self._visits: Counter[str] = Counter()
        # The latest results of comparing arrays, each with its operands. One that is false everywhere, as
        # `losses > 100` is until it is not, still follows them.
        self._masks: deque[tuple[Any, ...]] = deque(maxlen=_REMEMBERED_MASKS)
        rank.submitting.subscribe(lambda calls: self._masks.clear())  # A collective may overwrite one.

    def is_before(self, plan: BranchPlan) -> bool:
        """Whether the run so far would have been the same under this plan."""
        turns = (turn.visit >= self._visits[key] for key in plan.turns for turn in plan.turns[key])
        return self._turns is not None and all(turns) and not self._turns.would_have_jumped(plan)

    def replan(self, plan: BranchPlan) -> None:
        if self._turns is not None:
            self._turns.replan(plan)

    def remainder(self, counter: Any, period: Any) -> Remainder:
        return Remainder(counter % period, counter, period)

    def compare(self, fields: tuple[Any, ...], left: Any, right: Any) -> Any:
        test = Test._make(fields)
        result = getattr(operator, test.operator)(left.value if type(left) is Remainder else left, right)
        return self._compared(test, bool(result) if test.decides else result, left, right)

    def compare_by_method(self, fields: tuple[Any, ...], owner: Any, *arguments: Any) -> Any:
        """As `loss.gt(limit)` or `torch.gt(loss, limit)`."""
        test = Test._make(fields)
        result = getattr(owner, test.operator)(*arguments)
        is_comparison = isinstance(result, Tensor) and result.dtype is torch.bool
        return self._compared(test, result, *(owner, *arguments)[-2:]) if is_comparison else result

    def _compared(self, test: Test, result: Any, left: Any, right: Any) -> Any:
        if not self._rank.may_vary:
            return result
        first, period = _counter_and_period(left) if type(left) is Remainder else (number_of(left), 0)
        if first is None and not is_array(result):
            return self._decide(test, result)
        second = number_of(right)
        if first is not None and second is not None:
            return self._decide(test, result, (first, second), period)
        if not is_array(result):
            return self._decide(test, result)
        self._masks.append((result, left, right))
        is_ordered = second is not None and test.operator not in ("eq", "ne")
        extreme = extreme_of(left, highest=test.operator[0] == "g") if is_ordered else None
        if extreme is None or second is None:
            return self._decide(test, result)
        # Whether any element holds is a test of the extreme one. All that is made of the mask then follows.
        test = test._replace(left=f"{'max' if test.operator[0] == 'g' else 'min'}({test.left})")
        any_holds = _holds(test, (extreme[0], second), 0)
        if self._decide(test, any_holds, (extreme[0], second)) != any_holds:
            set_only(result, None if any_holds else extreme[1])
        return result

    def truth(self, fields: tuple[Any, ...], value: Any) -> Any:
        result = bool(value.value if type(value) is Remainder else value)
        if not self._rank.may_vary:
            return result
        size, period = _counter_and_period(value) if type(value) is Remainder else (size_of(value), 0)
        test = Test._make(fields)
        if isinstance(value, CONTAINERS):
            test = test._replace(left=f"len({test.left})")
        return self._decide(test, result, None if size is None else (size, 0), period)

    def reduce(self, fields: tuple[Any, ...], owner: Any, *arguments: Any) -> Any:
        """`any` is a test of the count of true elements against none, and `all` against all."""
        test, calls = Test._make(fields), self._rank.driver.calls
        array = arguments[0] if arguments else owner
        result = getattr(owner, test.operator)(*arguments)
        is_single = is_array(result) and result.ndim == 0 and self._rank.driver.calls == calls
        result = bool(result) if test.decides else result
        if not self._rank.may_vary:
            return result
        counts = count_in(array) if is_single else None
        if counts is None:
            return self._decide(test, result)
        origin = next((mask[1:] for mask in self._masks if mask[0] is array), (array,))
        operands = counts if test.operator == "all" else (counts[0], 0)
        test = test._replace(operator="eq" if test.operator == "all" else "ne")
        return self._decide(test, result, operands, origin=origin)

    def _decide(
        self,
        test: Test,
        result: Any,
        operands: tuple[Number, Number] | None = None,
        period: int = 0,
        origin: tuple[Any, ...] = (),
    ) -> Any:
        visit = self._visits[test.key]
        self._visits[test.key] = visit + 1
        if operands is not None and self._turns is not None:
            read = self._turns.read(test, visit, operands)
            if read is not operands and _holds(test, read, period) != _holds(test, operands, period):
                result = ~result if is_array(result) else not result
            operands = read
        if (stop := self._breakpoint) and stop[1:] == (test.key, visit):
            if self._rank.happens(Point(stop[0], "branch")):
                self._rank.debugging.emit(next(jobs_frames()))
        if test.key in self._agreed and test.decides:
            result = self._forced.get((test.key, visit), result ^ test.negated) ^ test.negated
            result = self._rank.driver.first(f"test {test.key} {visit}", f"{result:d}") == "1"
        if self._log.wants(test, visit, operands):
            outcome = result if test.decides or operands is None else _holds(test, operands, period)
            self._log.add(test, visit, outcome, operands, period, digest_of_values(origin) if origin else 0)
        return result


def _counter_and_period(remainder: Remainder) -> tuple[Number | None, int]:
    counter, period = number_of(remainder.counter), number_of(remainder.period)
    is_whole = type(counter) is int and type(period) is int and 0 < period < _MAX_PERIOD
    return (counter, int(period or 0)) if is_whole else (number_of(remainder.value), 0)


def _holds(test: Test, operands: tuple[Number, Number], period: int) -> bool:
    left, right = operands
    return bool(getattr(operator, test.operator)(left % period if period else left, right))
