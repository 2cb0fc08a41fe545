"""Changes the user's files as they are compiled, such as by decorating some functions. No line moves."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .ownership import is_users
from .sources import functions_of, parse

changes: list[Callable[[ast.Module, str], None]] = []  # Each is made to every file.
decorator: Callable[[Any], Any]
_is_wanted: Callable[[ast.FunctionDef], bool] = lambda function: False  # noqa: E731
_load = SourceFileLoader.get_code


def decorate(is_wanted: Callable[[ast.FunctionDef], bool], decoration: Callable[[Any], Any]) -> None:
    global _is_wanted, decorator
    _is_wanted, decorator = is_wanted, decoration
    SourceFileLoader.get_code = _get_code  # type: ignore[method-assign, assignment]


def _get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
    file = loader.get_filename(name)
    # Rewritten code must neither come from the bytecode cache nor go into it.
    return compile_file(file) if is_users[file] else _load(loader, name)


def reference(module: str, name: str, line: int) -> ast.expr:
    """An expression for one of our own names, which adds no name to the user's file."""
    ours = ast.parse(f"__import__({module!r}, fromlist=['_']).{name}", mode="eval").body
    return ast.increment_lineno(ours, line - 1)


@functools.cache
def compile_file(file: str) -> CodeType:
    tree = parse(file)
    if any(map(_is_wanted, functions_of(file))):
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and _is_wanted(node):
                node.decorator_list.append(reference(__name__, "decorator", node.lineno))
    for change in changes:
        change(tree, file)
    return compile(tree, file, "exec", dont_inherit=True)
