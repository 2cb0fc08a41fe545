"""Notes which of the user's watched lines run. Each gets a call put before its expression."""

from __future__ import annotations

import ast
import mmap
import zlib

from .._base.ownership import shown
from .._rank import Rank, wire
from .rewriting import Rewriter
from .watched_lines import watched_expressions

_SLOTS = 1 << 24


class _Marker(ast.NodeTransformer):
    def __init__(self, function: str, slots: dict[ast.AST, int]) -> None:
        self._function, self._slots = function, slots

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        if node not in self._slots or not isinstance(node, ast.expr):
            return node
        mark = ast.Call(ast.Name(self._function, ast.Load()), [ast.Constant(self._slots[node])], [])
        return ast.fix_missing_locations(ast.copy_location(ast.BoolOp(ast.Or(), [mark, node]), node))


class LineCoverage:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._lines: dict[int, tuple[str, int, str]] = {}  # By slot: the file, the line and what it holds.
        self._told: set[int] = set()
        # Shared with every fork, since a line may run in a loader's worker alone. Unused pages are free.
        self._has_run = mmap.mmap(-1, _SLOTS)
        self._function = rank.part(Rewriter).add(self._mark, "ran", self._ran)
        rank.ending.subscribe(self._report)

    def _mark(self, tree: ast.Module, file: str) -> None:
        slots: dict[ast.AST, int] = {}
        for expression, holds in watched_expressions(tree):
            slot = slots[expression] = (
                zlib.crc32(file.encode(errors="replace")) + expression.lineno
            ) % _SLOTS
            self._lines[slot] = shown(file), expression.lineno, holds
        if slots:
            _Marker(self._function, slots).visit(tree)

    def _ran(self, slot: int) -> None:
        if slot not in self._told:
            self._has_run[slot] = 1
            if self._rank.driver.is_active():  # Now, since a rank that waits for a cut one never ends.
                self._told.add(slot)
                wire.lines(*self._lines[slot], True)

    def _report(self) -> None:
        untold = (slot for slot in self._lines if slot not in self._told)
        wire.lines(*(field for slot in untold for field in (*self._lines[slot], self._has_run[slot] == 1)))
