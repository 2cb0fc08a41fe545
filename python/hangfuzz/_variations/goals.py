"""Replays cases saved with the point `value.goal`. No search offers it: `branches` turns such tests.

A case counts the visits to the tests that these rules pick, so they cannot change.
"""

from __future__ import annotations

import ast
import ctypes
import math
import numbers
import operator
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._base.batches import is_plain
from .._rank import Point, Rank
from .._source.rewriting import Rewriter, reachable_as
from .._source.syntax import called, comparisons_in, name_of

REACHED = Point(
    "value.goal",
    "value",
    "the value tested here passes its limit on rank {rank} before it does on the others",
    "that value can pass that limit",
)

_OPERATORS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
# Only its name tells a measured number from a counter or a clock, which the ranks may rightly rely on.
_SHARES = frozenset("acc accuracy auc auroc bleu dice f1 iou precision recall rouge top1 top5".split())
_AMOUNTS = frozenset(
    """cer correct err error kl loss losses mae mse perplexity ppl psnr return returns reward rewards rmse
    wer""".split()
)
_METRICS = (
    _SHARES | _AMOUNTS | set("eval evaluate metric metrics score scores success val valid validate".split())
)
_NOT_METRICS = frozenset(
    "duration elapsed hours interval minutes now scale seconds secs time timeout".split()
)


def _number(value: object) -> float:
    """NaN for what is not one number."""
    if isinstance(value, Tensor):
        return float(value.item()) if is_plain(value) and value.numel() == 1 else math.nan
    return float(value) if isinstance(value, numbers.Real) else math.nan


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", text.lower()))


def _ceiling(test: str, value: float, limit: float) -> float:
    """A share ends at 1 or at 100, and people switch a goal off by setting it past that."""
    if not _words(test) & _SHARES or _words(test) & _AMOUNTS or value > 100:
        return math.inf
    return 1 if value < 1 and limit <= 2 else 100


def _leaves(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):  # Such as `done = True`.
        return isinstance(statement.value, ast.Constant) and statement.value.value is True
    if isinstance(statement, ast.Expr):
        return called(statement.value) == "exit"
    return isinstance(statement, (ast.Break, ast.Return))


def _is_about_a_metric(code: ast.expr) -> bool:
    words = _words(" ".join(map(name_of, ast.walk(code))))
    return bool(words & _METRICS) and not words & _NOT_METRICS


def _limit_of(test: ast.Compare) -> ast.expr:
    left, right = test.left, test.comparators[0]
    return left if isinstance(left, ast.Constant) else right


def _goals(tree: ast.Module) -> dict[ast.AST, bool]:
    """Each such comparison, and the outcome with which the script stops."""
    nodes = list(ast.walk(tree))
    found = {
        test: isinstance(node, ast.If)
        for node in nodes
        if isinstance(node, ast.While) or (isinstance(node, ast.If) and any(map(_leaves, node.body)))
        for test in comparisons_in(node.test)
        if len(test.ops) == 1 and type(test.ops[0]) in _OPERATORS and _is_about_a_metric(test)
    }
    # Another test of that limit may be of the same number, as another rank has received it.
    tests = [node for node in nodes if found and isinstance(node, ast.Compare)]
    uses = Counter(ast.dump(operand) for test in tests for operand in (test.left, *test.comparators))
    return {test: leaves_if for test, leaves_if in found.items() if uses[ast.dump(_limit_of(test))] == 1}


class _Watcher(ast.NodeTransformer):
    def __init__(self, function: str, goals: dict[ast.AST, bool]) -> None:
        self._function, self._goals = function, goals

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if node not in self._goals:
            return node
        how, limit_first = _OPERATORS[type(node.ops[0])], _limit_of(node) is node.left
        facts: list[str | bool] = [how, ast.unparse(node), self._goals[node], limit_first]
        ours = ast.Name(self._function, ast.Load())
        call = ast.Call(ours, [*map(ast.Constant, facts), node.left, node.comparators[0]], [])
        return ast.fix_missing_locations(ast.copy_location(call, node))


class Goals:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._passed: dict[str, bool] = {}  # A value that is tested again gets the same answer.
        self._function = reachable_as("compare", self._compare)
        rank.plan_known.subscribe(self._begin)

    def _begin(self, points: Sequence[str]) -> None:
        if REACHED.name in points:
            self._rank.part(Rewriter).add_for_this_run(self._watch)

    def _watch(self, tree: ast.Module, file: str) -> None:
        if goals := _goals(tree):
            _Watcher(self._function, goals).visit(tree)

    def _compare(self, how: str, test: str, leaves_if: bool, limit_first: bool, left: Any, right: Any) -> Any:
        outcome = getattr(operator, how)(left, right)
        if not self._rank.may_vary or self._rank.steps.passes == 0:
            return outcome
        value, limit = map(_number, (right, left) if limit_first else (left, right))
        # A whole number is a flag or a count. Zero and infinity are ends of a range, and cannot be passed.
        if value.is_integer() or not 0 < value * limit < math.inf or bool(outcome) == leaves_if:
            return outcome
        top = _ceiling(test, value, limit)
        if (
            value < limit
            and getattr(operator, how)(*((limit, top) if limit_first else (top, limit))) != leaves_if
        ):
            return outcome
        # Roughly, since a rank may keep a double of what it has sent the others as a float.
        key = f"{test} {ctypes.c_float(value).value:.4g} {ctypes.c_float(limit).value:.4g}"
        if key not in self._passed:
            self._passed[key] = self._rank.happens(REACHED, lambda: key)
        return leaves_if if self._passed[key] else outcome
