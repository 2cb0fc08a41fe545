"""What the source of the user's loop, and of their stream, says about the stream's end."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import FrameType

from .._script.ownership import is_users, users_frames
from .._script.sources import functions_of, tree_of
from .._vary import handlers

_ENDLESS_CALLS = frozenset({"count", "cycle", "repeat"})


def _nodes_at(frame: FrameType) -> Iterator[ast.AST]:
    nodes = ast.walk(tree_of(frame.f_code.co_filename))
    return (node for node in nodes if getattr(node, "lineno", 0) == frame.f_lineno)


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def expects_an_end() -> bool:
    """False if the batch is for a bare `next(batches)`, which an end would break."""
    frame = next(users_frames(), None)
    if frame is None or handlers.is_caught(StopIteration, frame):
        return True
    calls = (node for node in _nodes_at(frame) if isinstance(node, ast.Call))
    return not any(_called(call) == "next" and len(call.args) == 1 for call in calls)


def _repeats_for_ever(node: ast.AST) -> bool:
    if isinstance(node, ast.While):
        return isinstance(node.test, ast.Constant) and not _has_exit(node)
    return _called(node) in _ENDLESS_CALLS


def _has_exit(loop: ast.AST) -> bool:
    return any(
        isinstance(node, (ast.Break, ast.Return)) or "exit" in _called(node) for node in ast.walk(loop)
    )


def must_end(stream: object) -> bool:
    """Whether a stream that is too long to read has an end all the same: nothing else ends its loop."""
    code = getattr(getattr(type(stream), "__iter__", None), "__code__", None)
    if code is not None and is_users[code.co_filename]:
        source = (part for part in functions_of(code.co_filename) if part.lineno == code.co_firstlineno)
        if any(_repeats_for_ever(node) for function in source for node in ast.walk(function)):
            return False
    frame = next(users_frames(), None)
    loops = [node for node in (_nodes_at(frame) if frame else ()) if isinstance(node, ast.For)]
    return any(
        not _has_exit(loop)
        and not any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(loop))
        and not any(_called(node) in ("zip", "islice") for node in ast.walk(loop.iter))
        for loop in loops
    )
