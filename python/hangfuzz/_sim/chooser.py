"""Puts variation points to the engine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from .._script.lifetime import flush_output
from .._vary import points, timing
from .._vary.points import Number, Point
from . import engine, operations, store, warming

_MOST_UNSENT = 64


class Chooser(points.Chooser):
    def __init__(self, world_size: int, before_cut: Callable[[], None]) -> None:
        self._world_size, self._before_cut = world_size, before_cut
        self._planned: set[str] | None = None  # The points that this run varies.
        self._seen: Counter[tuple[str, str]] = Counter()
        operations.on_submit.append(self._count_call)

    def _count_call(self, calls: Sequence[operations.Call]) -> None:
        self.calls += 1
        if imported := warming.newly_imported():  # Said now, since a stuck rank has no last words.
            engine.tell("imported", *imported)

    def is_active(self) -> bool:
        return engine.on_main_thread_of_rank()

    def choose(
        self, point: Point, real: Number, low: Number, high: Number, contents: Callable[[], str] | None
    ) -> Number:
        key = ""
        if contents is not None:
            digest = contents()
            self._seen[point.name, digest] += 1
            key = f"{digest} {self._seen[point.name, digest]}"
        kind = type(real)
        described: tuple[object, ...] = point.name, point.kind, point.shared, point.story, point.assumption
        visit = engine.here(), *described, kind.__name__, real, low, high, key
        # With a key, the answer may be another rank's real value.
        if not (key and real) and self._stays_real(point):
            engine.tell("visit", *visit)
            return real
        (value,) = engine.ask("vary", *visit)
        return kind(value == "1" if kind is bool else value)

    def _stays_real(self, point: Point) -> bool:
        """Spares a wait for the engine. Not during the set-up, whose snapshots must fit any plan."""
        if timing.steps == 0 or engine.channel().backlog >= _MOST_UNSENT:
            return False
        if self._planned is None:
            self._planned = set(engine.ask("planned"))
        return point.name not in self._planned

    def retract(self, point: Point, if_all_do: bool = False) -> None:
        if not if_all_do or store.Space("hangfuzz/retracted/").add(point.name, 1) == self._world_size:
            engine.tell("retract", point.name)

    def race(self, polling: bool) -> None:
        engine.ask(*(("call.sleep", engine.here(), 0.1) if polling else ("call.race", engine.here())))

    def elapse(self, seconds: float) -> None:
        engine.ask("call.elapse", engine.here(), seconds)

    def first(self, key: str, value: str) -> str:
        return engine.ask("call.first", engine.here(), key, value)[0]

    def gather(self, key: str, value: str) -> list[str]:
        return engine.ask("call.gather", engine.here(), key, value)

    def tell(self, verb: str, *fields: object) -> None:
        engine.tell(verb, *fields)

    def cut(self, what: str) -> None:
        self._before_cut()
        flush_output()
        engine.ask("call.cut", engine.here(), what)

    def cut_unless_awaited(self, what: str) -> None:
        self._before_cut()
        flush_output()
        engine.ask("call.cut_unless_awaited", engine.here(), what)
