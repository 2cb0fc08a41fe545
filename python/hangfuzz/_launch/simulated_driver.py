"""Puts what the features ask of the run to the engine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NoReturn

from .._base.processes import flush_output
from .._rank import Contents, Driver, Number, Point, Rank, RankSpec, wire
from .._rank.sites import Site

_MAX_UNSENT = 64


class ParentDriver(Driver):
    """For a warm parent or a launcher, which varies nothing."""

    def unsupported(self, cause: str, site: Site | None = None) -> NoReturn:
        wire.unsupported(cause, site)


class SimulatedDriver(ParentDriver):
    def __init__(self, rank: Rank, spec: RankSpec) -> None:
        self._rank, self._engine, self.world_size = rank, rank.engine, spec.world_size
        self._planned = set(spec.planned)
        self._seen: Counter[tuple[str, str]] = Counter()
        self._notes: set[str] = set()
        rank.submitting.subscribe(self._count_call)
        rank.resumed.subscribe(self._replan)

    def _replan(self, points: Sequence[str]) -> None:
        self._planned = set(points)

    def _count_call(self, calls: Sequence[object]) -> None:
        self.calls += 1

    @property
    def has_choices(self) -> bool:
        return bool(self._planned)

    def overrun(self, cause: str, steps: int) -> None:
        if not self.has_choices:
            wire.overrun(cause, steps)

    def is_active(self) -> bool:
        return self._engine.on_main_thread_of_rank

    def choose(
        self, point: Point, real: Number, low: Number, high: Number, contents: Contents | None
    ) -> Number:
        key = ""
        if contents is not None:
            digest = contents()
            self._seen[point.name, digest] += 1
            key = f"{digest} {self._seen[point.name, digest]}"
        kind = type(real)
        described: tuple[object, ...] = point.name, point.kind, point.shared, point.story, point.assumption
        visit = wire.here(), *described, kind.__name__, real, low, high, key
        # With a key, the answer may be another rank's real value.
        if not (key and real) and self._stays_real(point):
            wire.visit(*visit)
            return real
        (value,) = wire.vary(*visit)
        return kind(value == "1" if kind is bool else value)

    def _stays_real(self, point: Point) -> bool:
        """Spares a wait for the engine. Not during the set-up, where a snapshot may be taken at each."""
        if self._rank.steps.passes == 0 or self._engine.channel().backlog >= _MAX_UNSENT:
            return False
        return point.name not in self._planned

    def retract(self, point: Point, if_all_do: bool = False) -> None:
        key = f"{self._engine.era}hangfuzz/retracted/{point.name}"
        if not if_all_do or int(wire.store_add(key, 1)[0]) == self.world_size:
            wire.retract(point.name)

    def race(self, polling: bool) -> None:
        wire.sleep(0.1) if polling else wire.race()

    def elapse(self, seconds: float) -> None:
        wire.elapse(seconds)

    def first(self, key: str, value: str) -> str:
        return wire.first(key, value)[0]

    def gather(self, key: str, value: str) -> list[str]:
        return wire.gather(key, value)

    def note(self, text: str) -> None:
        if self._engine.is_rank and text not in self._notes:
            self._notes.add(text)
            wire.note(text)

    def cut(self, what: str) -> None:
        self._rank.ending.emit()
        flush_output()
        wire.cut(what)

    def cut_unless_awaited(self, what: str) -> None:
        self._rank.ending.emit()
        flush_output()
        wire.cut_unless_awaited(what)

    note_step = staticmethod(wire.step)
    note_loader = staticmethod(wire.has_loader)
    note_shortened = staticmethod(wire.shortened)  # type: ignore[assignment]
    note_short_loop = staticmethod(wire.short_loop)  # type: ignore[assignment]
    note_failure_after_short_epoch = staticmethod(wire.failed_after_short_epoch)
