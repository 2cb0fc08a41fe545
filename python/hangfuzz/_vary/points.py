"""Variation points, and whoever decides at them: the search, or a saved case."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Number = TypeVar("Number", bool, int, float)


@dataclass(frozen=True)
class Point:
    """As in trace/choice.hpp."""

    name: str
    kind: str
    story: str = ""
    assumption: str = ""
    shared: bool = False


class Chooser:
    """This one varies nothing."""

    calls = 0  # The distributed calls that the rank has made.

    def is_active(self) -> bool:
        """False in other threads, and in a loader's workers."""
        return False

    def choose(
        self, point: Point, real: Number, low: Number, high: Number, contents: Callable[[], str] | None
    ) -> Number:
        """Ranks whose `contents` give the same digest hold the same data, and get the same value."""
        return real

    def retract(self, point: Point, if_all_do: bool = False) -> None:
        """The run has shown that the point cannot vary after all; with `if_all_do`, only for this rank."""

    def race(self, polling: bool) -> None:
        """Called before an access that ranks race on. `polling` means that it is in a tight loop."""

    def elapse(self, seconds: float) -> None:
        """The rank's own work takes this long."""

    def first(self, key: str, value: str) -> str:
        """The value that the first rank to use this key gave."""
        return value

    def gather(self, key: str, value: str) -> list[str]:
        """The values of all the ranks that can come here, with this key, while this one waits."""
        return [value]

    def tell(self, verb: str, *fields: object) -> None:
        """Something for the result: see python/remarks.cpp."""

    def cut(self, what: str) -> None:
        """Ends the rank here, and what waits for it is no finding. `what` goes in the result."""

    def cut_unless_awaited(self, what: str) -> None:
        """As `cut`, but it may return if another rank is left waiting, to show what that wait comes to."""
        self.cut(what)


chooser = Chooser()
is_off_the_record = False


@contextmanager
def off_the_record() -> Iterator[None]:
    """For work that hangfuzz has the script do and then discards: nothing varies, and it takes no time."""
    global is_off_the_record
    outer, is_off_the_record = is_off_the_record, True
    try:
        yield
    finally:
        is_off_the_record = outer


def is_active() -> bool:
    return not is_off_the_record and chooser.is_active()


def choose(
    point: Point, real: Number, low: Number, high: Number, contents: Callable[[], str] | None = None
) -> Number:
    return chooser.choose(point, real, low, high, contents) if is_active() else real


def happens(point: Point, contents: Callable[[], str] | None = None) -> bool:
    return choose(point, False, False, True, contents)
