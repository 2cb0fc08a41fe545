"""A rank's stream of data that ends early."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Generator
from types import CodeType, FrameType
from typing import Any

from torch.utils.data import IterableDataset

from .._script import rewriting
from .._script.ownership import is_users
from .._script.sources import called
from . import points, timing
from .contents import fingerprint
from .points import Point

Fetch = Callable[[], Any]

fetching: FrameType | None = None  # Set while a loader makes a batch.
_seen_to_end: dict[Point, bool] = {}
# Given how to fetch from one pass of a generator, and its name, gives a fetch that may end sooner.
shorten_generator: Callable[[Fetch, str], Fetch] = lambda fetch, name: fetch  # noqa: E731


class CutShort(StopIteration):
    """hangfuzz has ended a stream which, for all that it knows, has no end."""


class Pass:
    """One pass over a stream."""

    def __init__(self, name: str) -> None:
        story = f"rank {{rank}}'s stream {name} ends early, at item {{occurrence}}"
        self._end = Point(f"stream.end:{name}", "stream", story, f"{name} can end early on one rank")
        self._cut = False

    def next(self, fetch: Fetch, counts: Callable[[], bool] = lambda: True) -> Any:
        """`counts` says, at the stream's own end, whether it was one that may be cut."""
        if self._cut:
            raise StopIteration
        calls = points.chooser.calls
        try:
            item = fetch()
        except StopIteration as end:
            if points.chooser.calls == calls and counts() and not isinstance(end, CutShort):
                _seen_to_end[self._end] = True
            raise
        # A stream that talks to the other ranks may be agreeing with them on its end.
        if points.chooser.calls == calls:
            _seen_to_end.setdefault(self._end, False)
            if points.happens(self._end, fingerprint(item)):
                self._cut = _seen_to_end[self._end] = True
                raise StopIteration
        return item


def own_source_of(kind: type) -> CodeType | None:
    """That of a class's `__iter__`, if it is the user's."""
    code: CodeType | None = getattr(inspect.unwrap(getattr(kind, "__iter__", iter)), "__code__", None)
    return code if code is not None and is_users[code.co_filename] else None


def pass_over(dataset: object) -> Pass | None:
    """None unless the data set is a stream that can end early."""
    if not isinstance(dataset, IterableDataset) or hasattr(dataset, "__len__"):
        return None
    # A library's wrapper round a stream is there to deal it out evenly.
    wraps = any(isinstance(part, IterableDataset) for part in getattr(dataset, "__dict__", {}).values())
    return None if wraps and own_source_of(type(dataset)) is None else Pass(type(dataset).__name__)


def _length_depends_on_data(function: ast.FunctionDef) -> bool:
    """Whether it is a plain generator that reads a file, or cuts what it is given into new pieces.

    Most others count to a number that the ranks share, and cannot end early.
    """

    def yields(node: ast.AST) -> int:
        return sum(isinstance(part, (ast.Yield, ast.YieldFrom)) for part in ast.walk(node))

    def calls(node: ast.AST, name: str) -> bool:
        return any(called(part) == name for part in ast.walk(node))

    if function.decorator_list or not yields(function):
        return False
    statements = [node for node in ast.walk(function) if isinstance(node, ast.Expr) and yields(node)]
    if len(statements) < yields(function):  # It takes values in, too.
        return False
    loops = [
        node for node in ast.walk(function) if isinstance(node, ast.For) and not calls(node.iter, "range")
    ]
    inner = (node for loop in loops for node in ast.walk(loop) if isinstance(node, ast.While))
    repacks = any(calls(node.test, "len") and yields(node) for node in inner)
    return repacks or (calls(function, "open") and any(map(yields, loops)))


def _watch(function: Callable[..., Generator[Any, None, Any]]) -> Callable[..., Generator[Any, None, Any]]:
    @functools.wraps(function)
    def stream(*args: Any, **kwargs: Any) -> Generator[Any, None, Any]:
        is_object = function.__name__ == "__iter__"
        if is_object and (fetching is not None or not points.is_active() or hasattr(args[0], "__len__")):
            return (yield from function(*args, **kwargs))  # A loader's own pass stands for it.
        name, steps = type(args[0]).__name__ if is_object else f"{function.__name__}()", timing.steps
        fetch, this_pass = shorten_generator(function(*args, **kwargs).__next__, name), Pass(name)
        while True:
            try:
                # One that is read to its end before any training is not a stream.
                item = this_pass.next(fetch, lambda: timing.steps > steps)
            except StopIteration as end:
                return end.value
            yield item

    return stream


def watch_class(kind: Any) -> None:
    """For a data set that the script may read with no loader."""
    method = vars(kind).get("__iter__")
    if inspect.isgeneratorfunction(method) and is_users[method.__code__.co_filename]:  # So not yet watched.
        kind.__iter__ = _watch(method)


def retract_endless() -> None:
    """The script stopped reading these before their end, so for all we know they have none."""
    for point, has_ended in _seen_to_end.items():
        if not has_ended:
            points.chooser.retract(point)


def install() -> None:
    rewriting.decorate(_length_depends_on_data, _watch)
