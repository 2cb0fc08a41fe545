"""Makes a test read an operand as another number, and every later test of that value agree."""

from __future__ import annotations

from collections.abc import Set

from ..._rank import Point, Rank
from ..._source.conditions import Test
from .operands import Number, is_distinctive, rounded
from .plan import BranchPlan, Jump, Turn

MAX_TURNED_VISITS = 8  # As in fuzz/branch_points.hpp.
_MAX_COUNTED = 100_000


def _changed(change: str, real: Number, other: Number) -> Number:
    if change not in "<=>":
        return float(change)
    is_whole = isinstance(real, int) and isinstance(other, int)
    step = 1 if is_whole else max(min(abs(other), 1) * 1e-3, abs(other) * 1e-12, 1e-12)
    return other + step * ("<=>".index(change) - 1)


class Turns:
    def __init__(self, rank: Rank, plan: BranchPlan, libraries: Set[str]) -> None:
        """A test in one of the `libraries` is turned only if the plan names its file."""
        self._rank, self._plan, self._libraries = rank, plan, libraries
        self._number = 0
        self._lengths: dict[Turn, int] = {}  # How many visits each lasts.
        # By value, with its name unless it is distinctive: the test that turned it, and what it reads as.
        self._turned: dict[object, tuple[str, Number]] = {}
        self._jumped: dict[Jump, bool] = {}
        # By test and side: the last value and step, and whether it has ever risen from one step to a later.
        self._history: dict[object, tuple[Number, int, bool]] = {}
        self._counted: set[tuple[str, str, Number]] = set()  # By file, name or "" if it has risen, and value.
        rank.started.subscribe(self._start)

    def _start(self, number: int) -> None:
        self._number = number

    def replan(self, plan: BranchPlan) -> None:
        self._plan, self._lengths, self._jumped = plan, {}, {}

    def would_have_jumped(self, plan: BranchPlan) -> bool:
        jumps = {(name, jump.real) for jump in plan.jumps for name in ("", jump.counter)}
        return len(self._counted) >= _MAX_COUNTED or any(
            self._reaches(plan, file) for file, *counter in self._counted if tuple(counter) in jumps
        )

    def _reaches(self, plan: BranchPlan, file: str) -> bool:
        return file in plan.files or file not in self._libraries

    def read(self, test: Test, visit: int, operands: tuple[Number, Number]) -> tuple[Number, Number]:
        """Returns the same object if nothing changes."""
        read = list(operands)
        for side, (name, real) in enumerate(zip((test.left, test.right), operands, strict=True)):
            counter = self._note_counter(test, side, real) if type(real) is int else None
            if not self._reaches(self._plan, test.file):
                continue
            identity = rounded(real) if is_distinctive(real) else (name, real)
            if self._turned and identity in self._turned:
                source, number = self._turned[identity]
                if source != test.key or is_distinctive(real):
                    read[side] = number
            for turn in self._plan.turns.get(test.key, ()):
                if turn.side == side:
                    read[side] = self._turn(turn, test, visit, identity, read[side], operands[1 - side])
            for jump in self._plan.jumps:
                if (
                    real == jump.real
                    and counter in ("", jump.counter)
                    and self._jumps(jump, test, side, operands)
                ):
                    read[side] = jump.later
        return operands if tuple(read) == operands else (read[0], read[1])

    def _turn(
        self, turn: Turn, test: Test, visit: int, identity: object, real: Number, other: Number
    ) -> Number:
        # The name may hold an equal number by now, which is a new value.
        self._turned = {
            key: held for key, held in self._turned.items() if held[0] != test.key or type(key) is not tuple
        }
        changed = _changed(turn.change, real, other)
        if visit == turn.visit and (turn.ranks in ("", "*") or str(self._number) in turn.ranks.split(",")):
            self._lengths[turn] = self._rank.choose(
                _point(turn, test, real, changed), 0, 0, MAX_TURNED_VISITS
            )
        if not 0 <= visit - turn.visit < self._lengths.get(turn, 0):
            return real
        self._turned[identity] = test.key, changed
        return changed

    def _note_counter(self, test: Test, side: int, value: Number) -> str:
        """Its name, or "" if it has advanced with the steps, and so may be any counter."""
        steps = self._rank.steps.made
        last, last_steps, has_risen = self._history.get((test.key, side), (value, steps, False))
        has_risen |= value > last and steps > last_steps
        self._history[test.key, side] = value, steps, has_risen
        name = "" if has_risen else (test.left, test.right)[side].replace(":", " ") or "?"
        if len(self._counted) < _MAX_COUNTED:
            self._counted.add((test.file, name, value))
        return name

    def _jumps(self, jump: Jump, test: Test, side: int, operands: tuple[Number, Number]) -> bool:
        if test.ends_loop and abs(operands[1 - side] - jump.later) > 1:
            return False  # A job that is run for a few steps would end before its late code.
        if jump not in self._jumped:
            name = (test.left, test.right)[side]
            story = f"`{name}` is {jump.later}, as in a longer run, in the step where it is {jump.real} here"
            assumption = f"the job runs until `{name}` is {jump.later}"
            self._jumped[jump] = self._rank.happens(
                Point(jump.point, "branch", story, assumption, shared=True)
            )
        return self._jumped[jump]


def _point(turn: Turn, test: Test, real: Number, changed: Number) -> Point:
    who = {"": "rank {rank}", "*": "every rank"}.get(turn.ranks, f"ranks {turn.ranks}")
    name = (test.left, test.right)[turn.side]
    story = (
        f"on {who}, this test reads `{name}` as {changed:.6g}, not {real:.6g}, "
        f"in {{value}} of its checks, from check {turn.visit} on"
    )
    return Point(turn.point, "branch", story, f"`{name}` can come to that", shared=bool(turn.ranks))
