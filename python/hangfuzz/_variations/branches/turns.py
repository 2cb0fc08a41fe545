"""Makes a test read an operand as another number, and every later test of that value agree."""

from __future__ import annotations

from ..._rank import Point, Rank
from ..._source.conditions import Test
from .operands import Number, is_distinctive, rounded
from .plan import BranchPlan, Jump, Turn

MAX_TURNED_VISITS = 8  # As in fuzz/branch_points.hpp.


def _changed(change: str, real: Number, other: Number) -> Number:
    if change not in "<=>":
        return float(change)
    is_whole = isinstance(real, int) and isinstance(other, int)
    step = 1 if is_whole else max(min(abs(other), 1) * 1e-3, abs(other) * 1e-12, 1e-12)
    return other + step * ("<=>".index(change) - 1)


class Turns:
    def __init__(self, rank: Rank, plan: BranchPlan) -> None:
        self._rank, self._plan = rank, plan
        self._number = 0
        self._lengths: dict[Turn, int] = {}  # How many visits each lasts.
        # By value, with its name unless it is distinctive: the test that turned it, and what it reads as.
        self._turned: dict[object, tuple[str, Number]] = {}
        self._jumped: dict[Jump, bool] = {}
        # By test and side: the last value and step, and whether it has ever risen from one step to a later.
        self._history: dict[object, tuple[Number, int, bool]] = {}
        rank.started.subscribe(self._start)

    def _start(self, number: int) -> None:
        self._number = number

    def read(self, test: Test, visit: int, operands: tuple[Number, Number]) -> tuple[Number, Number]:
        """Returns the same object if nothing changes."""
        read = list(operands)
        for side, (name, real) in enumerate(zip((test.left, test.right), operands, strict=True)):
            identity = rounded(real) if is_distinctive(real) else (name, real)
            if self._turned and identity in self._turned:
                source, number = self._turned[identity]
                if source != test.key or is_distinctive(real):
                    read[side] = number
            for turn in self._plan.turns.get(test.key, ()):
                if turn.side == side:
                    read[side] = self._turn(turn, test, visit, identity, read[side], operands[1 - side])
            for jump in self._plan.jumps if type(real) is int else ():
                if self._is_counter(jump, test, side, real) and self._jumps(jump, test, side, operands):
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

    def _is_counter(self, jump: Jump, test: Test, side: int, value: Number) -> bool:
        """By its name, or by having advanced with the steps under another."""
        steps = self._rank.steps.made
        last, last_steps, has_risen = self._history.get((test.key, side), (value, steps, False))
        has_risen |= value > last and steps > last_steps
        self._history[test.key, side] = value, steps, has_risen
        name = (test.left, test.right)[side]
        return value == jump.real and (has_risen or name.replace(":", " ") == jump.counter)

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
        f"this test is turned on {who}: it reads `{name}` as {changed:.6g}, not {real:.6g}, "
        f"for {{value}} of its visits from visit {turn.visit} on"
    )
    return Point(turn.point, "branch", story, f"`{name}` can come to that", shared=bool(turn.ranks))
