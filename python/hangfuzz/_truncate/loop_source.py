"""What the source of the user's loop, and of their stream, says about the stream's end."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from types import FrameType

from .._base.ownership import users_frames
from .._source.generators import own_source_of
from .._source.syntax import called, functions_of, tree_of
from .._source.try_blocks import is_caught

_ENDLESS_CALLS = frozenset({"count", "cycle", "repeat"})


@functools.cache
def _nodes_by_line(file: str) -> dict[int, list[ast.AST]]:
    """A loop counts as being on each line of its head."""
    lines: dict[int, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(tree_of(file)):
        first = getattr(node, "lineno", 0)
        for line in range(first, ((node.iter.end_lineno or 0) if isinstance(node, ast.For) else first) + 1):
            lines[line].append(node)
    return lines


def nodes_at(frame: FrameType) -> list[ast.AST]:
    return _nodes_by_line(frame.f_code.co_filename)[frame.f_lineno]


def loops_at(frame: FrameType) -> list[ast.For]:
    return [node for node in nodes_at(frame) if isinstance(node, ast.For)]


def expects_an_end() -> bool:
    """False if the batch is for a bare `next(batches)`, which an end would break."""
    frame = next(users_frames(), None)
    if frame is None or is_caught(StopIteration, frame):
        return True
    calls = (node for node in nodes_at(frame) if isinstance(node, ast.Call))
    return not any(called(call) == "next" and len(call.args) == 1 for call in calls)


def _repeats_for_ever(node: ast.AST) -> bool:
    if isinstance(node, ast.While):
        return isinstance(node.test, ast.Constant) and not _has_exit(node)
    return called(node) in _ENDLESS_CALLS


def _has_exit(loop: ast.AST) -> bool:
    return any(isinstance(node, (ast.Break, ast.Return)) or "exit" in called(node) for node in ast.walk(loop))


def _first_line(function: ast.FunctionDef) -> int:
    return function.decorator_list[0].lineno if function.decorator_list else function.lineno


def must_end(stream: object) -> bool:
    """Whether a stream that is too long to read has an end all the same: nothing else ends its loop."""
    if code := own_source_of(type(stream)):
        source = (part for part in functions_of(code.co_filename) if _first_line(part) == code.co_firstlineno)
        if any(_repeats_for_ever(node) for function in source for node in ast.walk(function)):
            return False
    frame = next(users_frames(), None)
    return any(
        not _has_exit(loop)
        and not any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(loop))
        and not any(called(node) in ("zip", "islice") for node in ast.walk(loop.iter))
        for loop in (loops_at(frame) if frame else ())
    )
