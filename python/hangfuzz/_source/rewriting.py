"""Instruments the job's files as they are compiled. No line moves."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Callable, Set
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .._base.events import Function
from .._base.ownership import is_users, shown
from .._hooks.files import SOURCE_CODE
from .._rank import Rank
from .syntax import parse

Change = Callable[[ast.Module, str], None]  # Takes a file's syntax, and its path.


def reachable_as(name: str, value: object) -> str:
    """The name by which changed code reaches the value. The job's modules gain none."""
    setattr(builtins, f"__hangfuzz_{name}__", value)
    return f"__hangfuzz_{name}__"


class Rewriter:
    def __init__(self, rank: Rank) -> None:
        self._changes: list[Change] = []
        self._in_this_run: tuple[Change, ...] = ()
        self._library_files: Set[str] = set()
        self.compile_with = functools.cache(self._compile)
        SOURCE_CODE.subscribe(self._get_code)

    def add(self, change: Change, name: str, value: object) -> str:
        """Changes the user's files in every run. Returns the name by which their code reaches `value`."""
        self._changes.append(change)
        return reachable_as(name, value)

    def add_for_this_run(self, change: Change, library_files: Set[str] = frozenset()) -> None:
        """It is made before those of `add`, and also to these files, named as reports show them."""
        self._in_this_run += (change,)
        self._library_files |= library_files

    def compile(self, file: str) -> CodeType:
        return self.compile_with(self._in_this_run, file)

    def _get_code(self, proceed: Function, loader: SourceFileLoader, name: str) -> Any:
        file = loader.get_filename(name)
        # Rewritten code must neither come from the bytecode cache nor go into it.
        return (
            self.compile(file)
            if is_users[file] or shown(file) in self._library_files
            else proceed(loader, name)
        )

    def _compile(self, first: tuple[Change, ...], file: str) -> CodeType:
        tree = parse(file)
        for change in (*first, *(self._changes if is_users[file] else ())):
            change(tree, file)
        return compile(tree, file, "exec", dont_inherit=True)
