"""How many batches the user's loop takes at most, where it counts them itself.

Ranks that agree on such a count never notice that one of them has more, so neither may a shortened epoch.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import FrameType

from .._base.ownership import users_frames
from .._source.syntax import called, comparisons_in
from .loop_source import loops_at, nodes_at

_HARMLESS_CALLS = frozenset({"len", "min", "max", "int"})


def _count(expression: ast.expr, frame: FrameType, **names: int) -> int | None:
    calls = (node for node in ast.walk(expression) if isinstance(node, ast.Call))
    if any(ast.unparse(call.func) not in _HARMLESS_CALLS for call in calls):
        return None
    try:
        code = compile(ast.Expression(expression), "<bound>", "eval")
        value = eval(code, frame.f_globals, {**frame.f_locals, **names})
    except Exception:
        return None
    return value if type(value) is int else None


def _of_call(call: ast.Call, frame: FrameType) -> Iterator[int | None]:
    if called(call) == "islice" and len(call.args) == 2:
        yield _count(call.args[1], frame)
    for part in call.args if called(call) == "zip" else ():
        if isinstance(part, ast.Call) and called(part) == "range" and len(part.args) == 1:
            yield _count(part.args[0], frame)


def _first_true(test: ast.Compare, index: str, start: int, frame: FrameType) -> int | None:
    """The number of rounds before the one in which it holds, if its left side grows with the index."""
    now, later = (_count(test.left, frame, **{index: value}) for value in (start, start + 1))
    limit = _count(test.comparators[0], frame, **{index: start})
    if now is None or limit is None or later != now + 1 or type(test.ops[0]) not in (ast.Eq, ast.GtE, ast.Gt):
        return None
    return limit - now + isinstance(test.ops[0], ast.Gt)


def _of_breaks(loop: ast.For, frame: FrameType) -> Iterator[int | None]:
    numbering = next((node for node in ast.walk(loop.iter) if called(node) == "enumerate"), None)
    index = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else None
    if not isinstance(numbering, ast.Call) or not isinstance(index, ast.Name):
        return
    starts = [*numbering.args[1:], *(keyword.value for keyword in numbering.keywords)]
    start = _count(starts[0], frame) if starts else 0
    for place, statement in enumerate(loop.body if start is not None else ()):
        if isinstance(statement, ast.If) and isinstance(statement.body[-1], (ast.Break, ast.Return)):
            for test in comparisons_in(statement.test):
                rounds = _first_true(test, index.id, start or 0, frame)
                yield None if rounds is None else rounds + (place > 0)


def of_this_loop() -> int | None:
    """Call it as a pass begins."""
    frame = next(users_frames(), None)
    if frame is None:
        return None
    loops = loops_at(frame)
    nodes = [*nodes_at(frame), *(node for loop in loops for node in ast.walk(loop.iter))]
    bounds = [bound for node in nodes if isinstance(node, ast.Call) for bound in _of_call(node, frame)]
    bounds += [bound for loop in loops for bound in _of_breaks(loop, frame)]
    return min((bound for bound in bounds if bound is not None and bound > 0), default=None)
