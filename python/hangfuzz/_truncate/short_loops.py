"""--short-loops: a long loop of the user's over a `range` keeps its first turns and its last.

Only a loop whose turns run the model is cut, and never one inside the model. If its turns make no optimizer
step, it is an inner loop, such as one that accumulates or evaluates.

An inner loop is cut only if it is equally long on all ranks, its last two turns made the same calls, and none
was a send or a receive.
"""

from __future__ import annotations

import ast
import contextlib
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

from .._base.events import Function
from .._base.ownership import shown
from .._hooks.autograd import is_in_backward
from .._hooks.models import CALL_MODULE
from .._rank import Rank
from .._source.rewriting import Rewriter
from .epochs import Epochs

_LONGEST_PERIOD = 64  # In turns, of a loop that steps only in some.
_MOST_PICKED = 4


class _Turn(NamedTuple):
    runs_model: bool
    makes_pass: bool
    steps: bool
    calls: list[tuple[int, str]]


@dataclass
class _Loop:
    place: str
    key: str  # The same for the loops that the ranks run side by side.
    length: int
    has_period: bool
    named: set[int]  # Turns that a test in its body picks out, by their places in it.
    periodic: set[int]  # The first that a test of a period picks out.
    lengths: Sequence[int] = ()  # All ranks', once it has shown itself to matter.
    made: int = 0
    stepping_turns: int = 0
    last_calls: Sequence[tuple[int, str]] = ()


def _tests_of(loop: ast.For | ast.comprehension) -> Iterator[tuple[str, str]]:
    """For each test of its variable for equality: the source of its period or "0", and of what it equals."""
    variables = {node.id for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
    for test in ast.walk(loop):
        if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], (ast.Eq, ast.NotEq, ast.In)):
            continue
        if variables.isdisjoint(node.id for node in ast.walk(test.left) if isinstance(node, ast.Name)):
            continue
        is_period = isinstance(test.left, ast.BinOp) and isinstance(test.left.op, ast.Mod)
        parts = test.left.right if is_period else ast.Constant(0), test.comparators[0]  # type: ignore[attr-defined]
        if not any(isinstance(node, (ast.Call, ast.NamedExpr)) for part in parts for node in ast.walk(part)):
            yield ast.unparse(parts[0]), ast.unparse(parts[1])


def _picked_turns(
    numbers: range, tests: Sequence[tuple[str, str]], frame: FrameType
) -> tuple[set[int], set[int]]:
    named: set[int] = set()
    periodic: set[int] = set()
    for sources in tests:
        with contextlib.suppress(Exception):  # It may use a name that the body has yet to set.
            period, equal = (eval(source, frame.f_globals, frame.f_locals) for source in sources)
            for value in equal if isinstance(equal, (tuple, list, set)) else [equal]:
                # The one before it is for a test of `index + 1`.
                near = (value + period - 1, value + period) if period else (value,)
                picked = (
                    numbers.index(number) for number in near if type(number) is int and number in numbers
                )
                (periodic if period else named).update(picked)
    return set(sorted(named)[:_MOST_PICKED]), set(sorted(periodic)[:_MOST_PICKED])


def _range_in(iterable: object) -> range | None:
    """A progress bar holds the one that it shows."""
    inner = vars(iterable).get("iterable") if hasattr(type(iterable), "set_postfix") else iterable
    return inner if type(inner) is range else None


class ShortLoops:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._first_turns = rank, max((rank.job.short_loops or 0) - 1, 1)
        self._depth = self._model_calls = 0
        self._calls: list[tuple[int, str]] = []
        self._entered: Counter[str] = Counter()
        self._name = rank.part(Rewriter).add(self._instrument, "loop", self._loop_over)
        CALL_MODULE.subscribe(self._call_module)
        rank.submitting.subscribe(self._note_calls)

    def _instrument(self, tree: ast.Module, file: str) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.For) or (isinstance(node, ast.comprehension) and not node.is_async):
                has_period = any(isinstance(part, ast.Mod) for part in ast.walk(node))
                known: tuple[Any, ...] = (
                    f"{shown(file)}:{node.iter.lineno}",
                    has_period,
                    tuple(_tests_of(node)),
                )
                facts = map(ast.Constant, known)
                call = ast.Call(ast.Name(self._name, ast.Load()), [node.iter, *facts], [])
                node.iter = ast.fix_missing_locations(ast.copy_location(call, node.iter))

    def _call_module(self, call: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._model_calls += 1
        self._depth += 1
        try:
            return call(*args, **kwargs)
        finally:
            self._depth -= 1

    def _note_calls(self, calls: Sequence[Any]) -> None:
        self._calls += ((call.group, call.op) for call in calls)

    def _loop_over(
        self, iterable: Any, place: str, has_period: bool, tests: Sequence[tuple[str, str]]
    ) -> Any:
        numbers = None if self._depth else _range_in(iterable)
        if not numbers or not self._rank.may_vary or is_in_backward():
            return iterable
        self._entered[place] += 1
        length = (numbers[-1] - numbers[0]) // numbers.step + 1
        picked = _picked_turns(numbers, tests, sys._getframe(1))
        return self._turns(
            numbers, _Loop(place, f"loop {place} {self._entered[place]}", length, has_period, *picked)
        )

    def _turns(self, numbers: range, loop: _Loop) -> Iterator[int]:
        steps = self._rank.steps
        for number in numbers:
            model_calls, passes, made, calls = self._model_calls, steps.passes, steps.made, len(self._calls)
            yield number
            makes_pass = steps.passes > passes
            runs_model = makes_pass or self._model_calls > model_calls
            if self._cuts_after(_Turn(runs_model, makes_pass, steps.made > made, self._calls[calls:]), loop):
                # A rank with a longer loop keeps a longer one.
                surplus = min(loop.length - min(loop.lengths), self._first_turns + 1)
                # The search brings the periods of steps forward, which is cheaper than to keep their turns.
                picked = loop.named if loop.stepping_turns else loop.named | loop.periodic
                last = max(loop.length - 1 - surplus, loop.made)
                yield from (numbers[turn] for turn in sorted(picked) if loop.made <= turn < last)
                yield from numbers[last:]
                return

    def _cuts_after(self, turn: _Turn, loop: _Loop) -> bool:
        driver = self._rank.driver
        is_steady = turn.calls == list(loop.last_calls)
        loop.made, loop.last_calls = loop.made + 1, turn.calls
        loop.stepping_turns += turn.steps
        if not (turn.runs_model or turn.calls) or not self._rank.may_vary:
            return False
        if not loop.lengths:
            own = json.dumps([loop.length, [*loop.named], [*loop.periodic]])
            loop.lengths, named, periodic = zip(*map(json.loads, driver.gather(loop.key, own)), strict=True)
            loop.named, loop.periodic = set().union(*named), set().union(*periodic)
        if not self._first_turns <= loop.made < loop.length - 1:
            return False
        is_inner = not loop.stepping_turns
        if len(loop.lengths) < driver.world_size and (turn.calls or not is_inner):
            return False  # The others pair its calls from a loop of their own, which would not end with it.
        if is_inner:
            wanted = turn.runs_model and is_steady and self._may_cut_inner(turn, loop)
        else:
            wanted = turn.steps and loop.stepping_turns >= self._first_turns
        # Ranks may have different parts in a turn, so the first to come decides for all.
        if driver.first(f"{loop.key} after {loop.made}", str(wanted)) != "True":
            return False
        what = f"the loop at {loop.place} was cut to its first turns and its last (--short-loops)"
        self._rank.part(Epochs).note_other_cut()
        driver.note_short_loop(what, is_inner, bool(turn.calls))
        return True

    def _may_cut_inner(self, turn: _Turn, loop: _Loop) -> bool:
        may_yet_step = turn.makes_pass and loop.has_period and loop.made < _LONGEST_PERIOD
        # A pipeline's loops pair their sends with those of other loops, of other lengths.
        has_transfers = any(op in ("send", "recv") for _, op in turn.calls)
        if len(set(loop.lengths)) > 1:
            self._rank.driver.note(
                f"--short-loops left the loop at {loop.place} whole, since its length differs by rank"
            )
            return False
        return not (may_yet_step or has_transfers or self._rank.job.whole_inner_loops)
