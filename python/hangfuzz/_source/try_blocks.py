"""Whether the job is ready to meet an error here. If not, the error would only stop it."""

from __future__ import annotations

import ast
import builtins
import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from types import FrameType

from .._base.ownership import is_users, jobs_frames
from .._rank import Point, named_for
from .syntax import guarding_statements_in


def is_caught(error: type[BaseException], frame: FrameType) -> bool:
    return any(_catches(handler.type, error, frame) for handler in _handlers_at(frame))


def point_if_survived(
    point: Point, error: type[BaseException], within: FrameType | None = None
) -> Point | None:
    """The point, named for whose code would carry on. With `within`, only frames that it has called count."""
    survivors = [
        is_users[frame.f_code.co_filename]
        for frame in jobs_frames()
        if any(_catches(part.type, error, frame) and not _always_stops(part) for part in _handlers_at(frame))
        and (within is None or _is_called_by(frame, within))
    ]
    return dataclasses.replace(point, name=named_for(point.name, any(survivors))) if survivors else None


def point_if_handled(point: Point, error: type[BaseException]) -> Point | None:
    """The same, also where the job only cleans up before it stops."""
    handlers = [is_users[frame.f_code.co_filename] for frame in jobs_frames() if _handles(error, frame)]
    return dataclasses.replace(point, name=named_for(point.name, any(handlers))) if handlers else None


def _handles(error: type[BaseException], frame: FrameType) -> bool:
    return is_caught(error, frame) or any(_cleans_up(statement, frame) for statement in _statements_at(frame))


def _cleans_up(statement: ast.Try | ast.With, frame: FrameType) -> bool:
    if isinstance(statement, ast.Try):
        return bool(statement.finalbody)
    managers = (getattr(item.context_expr, "func", item.context_expr) for item in statement.items)
    return any(_acts_for_the_job(_look_up(manager, frame)) for manager in managers)


def _acts_for_the_job(manager: object) -> bool:
    package = (getattr(manager, "__module__", None) or "").partition(".")[0]
    # Those of contextlib do as the job says: they swallow its errors, or run its callbacks.
    return package == contextlib.__name__ or package not in ("torch", *sys.stdlib_module_names)


def _is_called_by(frame: FrameType | None, caller: FrameType) -> bool:
    while frame is not None and frame is not caller:
        frame = frame.f_back
    return frame is not None


def _handlers_at(frame: FrameType) -> Iterator[ast.ExceptHandler]:
    return (handler for statement in _statements_at(frame) for handler in getattr(statement, "handlers", ()))


def _statements_at(frame: FrameType) -> Iterator[ast.Try | ast.With]:
    for statement in guarding_statements_in(frame.f_code):
        first, last = statement.body[0].lineno, statement.body[-1].end_lineno or 0
        if frame.f_code.co_firstlineno <= statement.lineno and first <= frame.f_lineno <= last:
            yield statement


def _catches(named: ast.expr | None, error: type[BaseException], frame: FrameType) -> bool:
    if named is None:
        return True
    if isinstance(named, ast.Tuple):
        return any(_catches(part, error, frame) for part in named.elts)
    caught = _look_up(named, frame)
    kinds = caught if isinstance(caught, tuple) else (caught,)
    return any(isinstance(kind, type) and issubclass(error, kind) for kind in kinds)


def _look_up(named: ast.expr, frame: FrameType) -> object:
    if isinstance(named, ast.Attribute):
        return getattr(_look_up(named.value, frame), named.attr, None)
    if isinstance(named, ast.Name):
        scopes = frame.f_locals, frame.f_globals, vars(builtins)
        return next((scope[named.id] for scope in scopes if named.id in scope), None)
    return None


def _always_stops(handler: ast.ExceptHandler) -> bool:
    if any(isinstance(node, (ast.Continue, ast.Break, ast.Return)) for node in ast.walk(handler)):
        return False
    last = handler.body[-1]
    is_call = isinstance(last, ast.Expr) and isinstance(last.value, ast.Call)
    return isinstance(last, ast.Raise) or (is_call and ast.unparse(last).partition("(")[0].endswith("exit"))
