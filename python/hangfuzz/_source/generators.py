"""Finds the user's generators that are streams of data, and lets features stand before their readers."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Generator
from types import CodeType
from typing import Any

from torch.utils.data import IterableDataset

from .._base.events import Chain
from .._base.ownership import is_users
from .._hooks.loaders import Loaders
from .._rank import Rank
from .rewriting import Rewriter
from .syntax import called, functions_of


def own_source_of(kind: type) -> CodeType | None:
    """That of a class's `__iter__`, if it is the user's."""
    code: CodeType | None = getattr(inspect.unwrap(getattr(kind, "__iter__", iter)), "__code__", None)
    return code if code is not None and is_users[code.co_filename] else None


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


class Generators:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._loaders = rank, rank.part(Loaders)
        # As a pass begins: takes the function that fetches an item, and the stream's name, and gives another.
        self.fetcher = Chain(lambda fetch, name: fetch)
        self._decorator = rank.part(Rewriter).add(self._decorate, "stream", self._watch)
        self._loaders.dataset_class_made.subscribe(self._watch_class)

    def _decorate(self, tree: ast.Module, file: str) -> None:
        if any(map(_length_depends_on_data, functions_of(file))):
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef) and _length_depends_on_data(node):
                    node.decorator_list.append(ast.copy_location(ast.Name(self._decorator, ast.Load()), node))

    def _watch_class(self, kind: Any) -> None:
        """For a data set that the script may read with no loader."""
        method = vars(kind).get("__iter__")
        is_unwatched = inspect.isgeneratorfunction(method) and is_users[method.__code__.co_filename]
        if is_unwatched and issubclass(kind, IterableDataset):
            kind.__iter__ = self._watch(method)

    def _watch(self, function: Callable[..., Generator[Any, None, Any]]) -> Callable[..., Any]:
        @functools.wraps(function)
        def stream(*args: Any, **kwargs: Any) -> Generator[Any, None, Any]:
            is_object = function.__name__ == "__iter__"
            in_loader = self._loaders.fetching is not None or not self._rank.may_vary
            if is_object and (in_loader or hasattr(args[0], "__len__")):
                return (yield from function(*args, **kwargs))  # A loader's own pass stands for it.
            name = type(args[0]).__name__ if is_object else f"{function.__name__}()"
            fetch = self.fetcher.call(function(*args, **kwargs).__next__, name)
            while True:
                try:
                    item = fetch()
                except StopIteration as end:
                    return end.value
                yield item

        return stream
