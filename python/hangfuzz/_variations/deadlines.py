"""A clock reading that finds the time limit it is compared with, and moves to just past it.

No search over step times would land between two ranks' readings. The comparison says where to land.
"""

from __future__ import annotations

import datetime
import operator
from collections.abc import Callable
from typing import Any

JUST_PAST = 1e-3


class _Clock:
    """Jumps once, and all that was computed from its reading moves with it."""

    def __init__(self, jump: Callable[[float], bool]) -> None:
        self.jumped = 0.0
        self._jump = jump

    def hold(self) -> None:
        """A copy of the reading may be on its way to other ranks, where it would not move."""
        self._jump = lambda seconds: False

    def pass_limit(self, seconds_left: float) -> None:
        if not self.jumped and 0 <= seconds_left < float("inf") and self._jump(seconds_left):
            self.jumped = seconds_left + JUST_PAST


# For the values that Python itself makes of these classes, as `statistics.mean` and `datetime.replace` do.
_STEADY = _Clock(lambda seconds: False)


def _comparisons(kind: Any) -> Any:
    for compare in (operator.lt, operator.le, operator.gt, operator.ge):

        def method(self: Any, other: Any, compare: Any = compare) -> Any:
            return compare(self.moved_past(other), other)

        setattr(kind, f"__{compare.__name__}__", method)
    return kind


@_comparisons
class Reading(float):
    """A number that grows by `rate` for each second on the clock."""

    clock = _STEADY
    rate = 0.0

    @staticmethod
    def chosen(seconds: float, jump: Callable[[float], bool]) -> Reading:
        return Reading.of(seconds, _Clock(jump), 1.0)

    @staticmethod
    def of(value: float, clock: _Clock, rate: float) -> Reading:
        reading = Reading(value)
        reading.clock, reading.rate = clock, rate
        return reading

    def _now(self) -> float:
        return float(self) + self.clock.jumped * self.rate

    def moved_past(self, limit: object) -> float:
        if isinstance(limit, (int, float)) and self.rate:
            self.clock.pass_limit((float(limit) - float(self)) / self.rate)
        return self._now()

    def _derive(self, other: Any, operation: Callable[[float, Any], Any], rate: Callable[[], float]) -> Any:
        if self.clock.jumped or not isinstance(other, (int, float)):
            return operation(self._now(), other)
        return Reading.of(operation(float(self), float(other)), self.clock, rate())

    def __add__(self, other: Any) -> Any:
        return self._derive(other, operator.add, lambda: self.rate)

    def __sub__(self, other: Any) -> Any:
        return self._derive(other, operator.sub, lambda: self.rate)

    def __rsub__(self, other: Any) -> Any:
        return self._derive(other, lambda mine, theirs: theirs - mine, lambda: -self.rate)

    def __mul__(self, other: Any) -> Any:
        return self._derive(other, operator.mul, lambda: self.rate * other)

    def __truediv__(self, other: Any) -> Any:
        return self._derive(other, operator.truediv, lambda: self.rate / other)

    def __floordiv__(self, other: Any) -> Any:
        # Counting whole periods tests the end of the current one.
        if isinstance(other, (int, float)) and other > 0:
            return self.moved_past((float(self) // other + 1) * other) // other
        return self._now() // other

    __radd__, __rmul__ = __add__, __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        self.clock.hold()
        return float, (self._now(),)

    def as_datetime(self, moment: datetime.datetime) -> datetime.datetime:
        reading = _Moment.combine(moment.date(), moment.timetz())
        reading.clock = self.clock
        return reading


class _OnClock:
    """What a moment and a span have in common."""

    clock = _STEADY
    rate = 1.0  # Negative for the time that is left.

    @property
    def plain(self) -> Any:
        """As it was read, and of Python's own type."""
        raise NotImplementedError

    def _now(self) -> Any:
        return self.plain + datetime.timedelta(seconds=self.clock.jumped * self.rate)

    def moved_past(self, limit: Any) -> Any:
        self.clock.pass_limit((getattr(limit, "plain", limit) - self.plain).total_seconds() / self.rate)
        return self._now()

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.clock.hold()
        return self._now().__reduce_ex__(protocol)


@_comparisons
class _Moment(_OnClock, datetime.datetime):
    @property
    def plain(self) -> datetime.datetime:
        return datetime.datetime.combine(self.date(), self.timetz())

    def __add__(self, other: Any) -> Any:
        return self._now() + other

    def __sub__(self, other: Any) -> Any:
        difference = self._now() - getattr(other, "plain", other)
        if self.clock.jumped or not isinstance(difference, datetime.timedelta):
            return difference
        return _Span.of(difference, self.clock, 1.0)

    def __rsub__(self, other: Any) -> Any:
        difference = other - self._now()
        return difference if self.clock.jumped else _Span.of(difference, self.clock, -1.0)


@_comparisons
class _Span(_OnClock, datetime.timedelta):
    @staticmethod
    def of(value: datetime.timedelta, clock: _Clock, rate: float) -> _Span:
        span = _Span(value.days, value.seconds, value.microseconds)
        span.clock, span.rate = clock, rate
        return span

    @property
    def plain(self) -> datetime.timedelta:
        return datetime.timedelta(self.days, self.seconds, self.microseconds)

    def total_seconds(self) -> float:
        return Reading.of(self.plain.total_seconds(), self.clock, self.rate)
