"""Gives the functions of library files that are loaded already the code of their instrumented source."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Set
from types import CodeType, FunctionType

from .._base.ownership import shown


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _place(code: CodeType) -> object:
    return code.co_name, code.co_firstlineno, code.co_freevars, code.co_varnames[: code.co_argcount]


class LiveCode:
    """Files are named as reports show them. A warm parent prepares them, so that its forks only switch."""

    def __init__(self, compile_file: Callable[[str], CodeType]) -> None:
        self._compile = compile_file
        self._changes: dict[str, list[tuple[FunctionType, CodeType]]] = {}
        self._modules = 0

    def prepare(self, files: Set[str]) -> None:
        if len(sys.modules) != self._modules:  # Some of the files may have been loaded since.
            self._changes, self._modules = {}, len(sys.modules)
        if not (wanted := files - self._changes.keys()):
            return
        gc.unfreeze()  # Frozen objects are not listed.
        by_file: dict[str, list[FunctionType]] = {}
        for function in gc.get_objects():
            if type(function) is FunctionType:
                by_file.setdefault(function.__code__.co_filename, []).append(function)
        gc.freeze()
        self._changes.update({file: [] for file in wanted})
        for path, functions in by_file.items():
            if shown(path) in wanted:
                codes = {_place(code): code for code in _nested(self._compile(path))}
                # Two lambdas on a line cannot be told apart.
                named = (function for function in functions if function.__code__.co_name != "<lambda>")
                pairs = ((function, codes.get(_place(function.__code__))) for function in named)
                self._changes[shown(path)] = [(function, code) for function, code in pairs if code]

    def switch(self, files: Set[str]) -> None:
        self.prepare(files)
        for file in files:
            for function, code in self._changes[file]:
                function.__code__ = code
