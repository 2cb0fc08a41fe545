"""Notes which `if` and `except` blocks of the user's run. Each gets an assignment put before its body."""

from __future__ import annotations

import ast
import re
import threading
import zlib
from types import SimpleNamespace

from .._base.ownership import shown
from .._rank import Rank
from .rewriting import Rewriter

_COMPILER = re.compile(r"jit|script|vectorize|kernel|cfunc")


class _Marker(ast.NodeTransformer):
    def __init__(self, holder: str, file: str) -> None:
        self._holder, self._file = holder, zlib.crc32(shown(file).encode(errors="replace"))

    def visit_If(self, node: ast.If | ast.ExceptHandler) -> ast.AST:
        self.generic_visit(node)
        name = f"b{self._file:x}_{node.lineno}"
        mark = ast.Assign(
            [ast.Attribute(ast.Name(self._holder, ast.Load()), name, ast.Store())], ast.Constant(1)
        )
        for part in ast.walk(mark):
            ast.copy_location(part, node.body[0])
        node.body.insert(0, mark)
        return node

    visit_ExceptHandler = visit_If

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A compiler would not know the holder."""
        is_compiled = any(
            _COMPILER.search(ast.unparse(each).partition("(")[0]) for each in node.decorator_list
        )
        return node if is_compiled else self.generic_visit(node)


class _Holder(threading.local):
    """Other threads keep no fixed pace."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """`datasets` pickles a function with all that it names, to fingerprint it."""
        return SimpleNamespace, ()


class BranchesTaken:
    def __init__(self, rank: Rank) -> None:
        self._taken = _Holder()
        self._holder = rank.part(Rewriter).add(self._mark, "taken", self._taken)

    def _mark(self, tree: ast.Module, file: str) -> None:
        _Marker(self._holder, file).visit(tree)

    def take_digest(self) -> int:
        """Of those since the last call."""
        digest = zlib.crc32(" ".join(sorted(vars(self._taken))).encode())
        vars(self._taken).clear()
        return digest
