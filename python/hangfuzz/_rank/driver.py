"""Variation points, and whoever runs the rank and decides at them: the search, a saved case, or a test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from .sites import Site

Number = TypeVar("Number", bool, int, float)
# A digest of the data at a point. Ranks that hold the same data get the same value there.
Contents = Callable[[], str]


@dataclass(frozen=True)
class Point:
    """As in trace/choice.hpp. Saved cases hold its name, and count its visits."""

    name: str
    kind: str
    story: str = ""
    assumption: str = ""
    shared: bool = False


def named_for(name: str, by_user: bool) -> str:
    """A library's visits to a point are counted apart, so that they move none of the user's."""
    return name if by_user else f"{name}:library"


class Driver:
    """All that a feature may ask of the run. This one varies nothing."""

    world_size = 1
    calls = 0  # The distributed calls that the rank has made.

    @property
    def has_choices(self) -> bool:
        """Whether the run is known to vary something."""
        return False

    def is_active(self) -> bool:
        """False in other threads, and in a loader's workers."""
        return False

    def choose(
        self, point: Point, real: Number, low: Number, high: Number, contents: Contents | None
    ) -> Number:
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

    def note(self, text: str) -> None:
        """Puts a remark in the result."""

    def note_step(self) -> None:
        """Under --steps, an optimizer step begins."""

    def note_failure_after_short_epoch(self) -> None:
        """A run with whole epochs will show whether --short-epochs is to blame."""

    def note_loader(self) -> None:
        """--short-epochs has a hold on this rank's data."""

    def note_shortened(self, what: str) -> None:
        """--short-epochs has left this out."""

    def note_short_loop(self, what: str, is_inner: bool, makes_calls: bool) -> None:
        """--short-loops has left this out."""
        self.note_shortened(what)

    def overrun(self, cause: str, steps: int) -> None:
        """The job does not fit, as TooLarge in trace/errors.hpp says. A plain run may end here."""

    def cut(self, what: str) -> None:
        """Ends the rank here, and what waits for it is no finding. `what` goes in the result."""

    def cut_unless_awaited(self, what: str) -> None:
        """As `cut`, but it may return if another rank is left waiting, to show what that wait comes to."""
        self.cut(what)

    def unsupported(self, cause: str, site: Site | None = None) -> NoReturn:
        """Ends the run as inconclusive."""
        raise NotImplementedError(cause)
