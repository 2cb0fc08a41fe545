"""The one object that holds a rank's state.

A feature is a class that takes the `Rank`, keeps its state in its attributes, and subscribes to hooks and to
the rank's events. It asks things of the run only through `rank.driver`, so it works under the simulator, on
real ranks, and with a test's scripted driver. What only the simulator needs to hear goes through `wire`.
State that follows the plan or the process must be renewed at `resumed`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from .._base.events import Chain, Event, returning
from .driver import Contents, Driver, Number, Point
from .engine import Engine
from .job import Job, RankSpec
from .sites import Sites
from .steps import Steps

Part = TypeVar("Part")


class Rank:
    """A warm parent makes it, and each fork starts its own copy. The newest is `current`."""

    newest: ClassVar[Rank]

    def __init__(self, job: Job) -> None:
        Rank.newest = self
        self.job = job
        self.driver = Driver()
        self.engine = Engine()  # Connected only under the simulator.
        self.sites = Sites()
        self.steps = Steps()
        self.is_off_the_record = False
        self.forking: Event[[RankSpec]] = Event()  # In the parent.
        self.plan_known: Event[[Sequence[str]]] = (
            Event()
        )  # In its child, with the points that the run varies.
        # Whether a snapshot suits such a plan, and that a fork of it has been given one.
        self.suits = Chain(returning(True))
        self.resumed: Event[[Sequence[str]]] = Event()
        self.started: Event[[int]] = Event()  # With a number that sets its unseeded generators.
        self.submitting: Event[[Any]] = Event()  # With the calls, and the simulated GPUs suspended.
        self.optimizer_stepped: Event[[Any]] = Event()
        self.stopping: Event[[]] = Event()  # At the step that --steps leaves out.
        self.ending: Event[[]] = Event()  # After its last line, or at a cut.
        self.debugging: Event[[Any]] = Event()  # With the frame in which --pdb is to stop.
        self._parts: dict[object, Any] = {}

    def part(self, kind: Callable[[Rank], Part]) -> Part:
        """This rank's instance of a feature, or of any other state. It is made on first use."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        part: Part = self._parts[kind]
        return part

    def drive_by(self, driver: Driver) -> None:
        self.driver = driver

    @contextmanager
    def off_the_record(self) -> Iterator[None]:
        """For work that hangfuzz has the script do and then discards: nothing varies, and no time passes."""
        outer, self.is_off_the_record = self.is_off_the_record, True
        try:
            yield
        finally:
            self.is_off_the_record = outer

    @property
    def may_vary(self) -> bool:
        return not self.is_off_the_record and self.driver.is_active()

    def choose(
        self, point: Point, real: Number, low: Number, high: Number, contents: Contents | None = None
    ) -> Number:
        return self.driver.choose(point, real, low, high, contents) if self.may_vary else real

    def happens(self, point: Point, contents: Contents | None = None) -> bool:
        return self.choose(point, False, False, True, contents)


def current() -> Rank:
    """For code that a script or torch calls, and so cannot be given the rank."""
    return Rank.newest


Rank(Job())  # Outside hangfuzz there is one that varies nothing.
