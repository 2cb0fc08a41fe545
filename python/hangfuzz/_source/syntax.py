"""The syntax of source files."""

from __future__ import annotations

import ast
import functools
import importlib.util
import inspect
import io
import os
from collections.abc import Iterator
from types import CodeType

from .._base.failures import BadInput
from .._base.ownership import is_users, shown


@functools.cache
def tree_of(file: str) -> ast.Module:
    """A file's syntax. It is empty if the file cannot be read."""
    try:
        return parse(file)
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


@functools.cache
def guarding_statements(file: str) -> list[ast.Try | ast.With]:
    return [node for node in ast.walk(tree_of(file)) if isinstance(node, (ast.Try, ast.With))]


@functools.cache
def guarding_statements_in(code: CodeType) -> list[ast.Try | ast.With]:
    """Perhaps with others of its file. A library's file may be huge, so only this function is parsed."""
    if is_users[code.co_filename]:
        return guarding_statements(code.co_filename)
    first, last = code.co_firstlineno, max(line or 0 for _, _, line in code.co_lines())
    try:
        with io.open_code(code.co_filename) as source:
            lines = importlib.util.decode_source(source.read()).split("\n")[first - 1 :]
        if not any(
            line.lstrip().startswith(("except", "finally", "with ")) for line in lines[: last - first + 1]
        ):
            return []
        block = "".join(inspect.getblock([line + "\n" for line in lines]))
        # An indented block needs something to be inside of.
        tree = ast.parse(("if 1:" if block[0].isspace() else "") + "\n" * (first - 1) + block)
    except (OSError, SyntaxError, ValueError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, (ast.Try, ast.With))]


@functools.cache
def functions_of(file: str) -> list[ast.FunctionDef]:
    return [node for node in ast.walk(tree_of(file)) if isinstance(node, ast.FunctionDef)]


def last_line(file: str, function: str) -> int:
    """Of the function, if one is named, and otherwise of the file."""
    body = tree_of(file).body
    named = [node for node in body if isinstance(node, ast.FunctionDef) and node.name == function]
    return ((named or body)[-1].end_lineno or 1) if body else 1


def parse(file: str) -> ast.Module:
    with io.open_code(os.path.abspath(file)) as source:  # Past the hooks on `open`.
        return ast.parse(source.read(), file)


def check_syntax(file: str) -> None:
    try:
        compile(parse(file), file, "exec", dont_inherit=True)
    except OSError as error:
        raise BadInput(f"cannot read {shown(file)}: {error.strerror}") from None
    except SyntaxError as error:
        line = f"\n    {error.text.strip()}" if error.text else ""
        raise BadInput(
            f"{shown(file)}:{error.lineno or 1}: {type(error).__name__}: {error.msg}{line}"
        ) from None
    except ValueError as error:
        raise BadInput(f"{shown(file)} is not Python source: {error}") from None


def name_of(node: ast.AST) -> str:
    """The last part of a dotted name, or a string's text."""
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def called(node: ast.AST) -> str:
    """The name of what it calls, if it is a call."""
    return name_of(node.func) if isinstance(node, ast.Call) else ""


def comparisons_in(test: ast.expr) -> Iterator[ast.Compare]:
    """Those that a test joins, as in `limit is not None and index >= limit`."""
    if isinstance(test, ast.BoolOp):
        for part in test.values:
            yield from comparisons_in(part)
    elif isinstance(test, ast.Compare):
        yield test
