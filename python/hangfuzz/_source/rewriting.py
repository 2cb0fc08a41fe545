"""Instruments the user's files as they are compiled. No line moves."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .._base.events import Function
from .._base.ownership import is_users
from .._hooks.files import SOURCE_CODE
from .._rank import Rank
from .syntax import parse

Change = Callable[[ast.Module, str], None]  # Takes a file's syntax, and its path.


class Rewriter:
    def __init__(self, rank: Rank) -> None:
        self._changes: list[Change] = []
        self.compile = functools.cache(self._compile)

    def add(self, change: Change, name: str, function: Function) -> str:
        """Makes a change to every file. Returns the name by which the changed code reaches `function`."""
        if not self._changes:
            SOURCE_CODE.subscribe(self._get_code)
        self._changes.append(change)
        setattr(builtins, f"__hangfuzz_{name}__", function)  # So that the user's module gains no name.
        return f"__hangfuzz_{name}__"

    def _get_code(self, proceed: Function, loader: SourceFileLoader, name: str) -> Any:
        file = loader.get_filename(name)
        # Rewritten code must neither come from the bytecode cache nor go into it.
        return self.compile(file) if is_users[file] else proceed(loader, name)

    def _compile(self, file: str) -> CodeType:
        tree = parse(file)
        for change in self._changes:
            change(tree, file)
        return compile(tree, file, "exec", dont_inherit=True)
