"""Notes which of the user's telling lines run. Each gets a call put before its expression."""

from __future__ import annotations

import ast
import builtins
import mmap
import zlib
from typing import NamedTuple

from .._script import rewriting
from .._script.ownership import shown
from .._vary import points
from .telling import telling_expressions

_MARK = "__hangfuzz_ran__"
_SLOTS = 1 << 24


class _Line(NamedTuple):
    file: str
    number: int
    holds: str


_lines: dict[int, _Line] = {}  # By slot.
_told: set[int] = set()
# Shared with every fork, since a line may run in a loader's worker alone. Only pages in use take memory.
_has_run: mmap.mmap


def _ran(slot: int) -> None:
    if slot not in _told:
        _has_run[slot] = 1
        if points.chooser.is_active():  # Said now, since a rank that waits for a cut one has no last words.
            _told.add(slot)
            points.chooser.tell("lines", *_lines[slot], True)


class _Marker(ast.NodeTransformer):
    def __init__(self, slots: dict[ast.AST, int]) -> None:
        self._slots = slots

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        if node not in self._slots or not isinstance(node, ast.expr):
            return node
        slot = ast.Constant(self._slots[node])
        mark = ast.Call(ast.Name(_MARK, ast.Load()), [slot], [])
        either = ast.BoolOp(ast.Or(), [mark, node])
        for part in (slot, mark.func, mark, either):
            ast.copy_location(part, node)
        return either


def _mark(tree: ast.Module, file: str) -> None:
    slots: dict[ast.AST, int] = {}
    for expression, holds in telling_expressions(tree):
        slot = slots[expression] = (zlib.crc32(file.encode(errors="replace")) + expression.lineno) % _SLOTS
        _lines[slot] = _Line(shown(file), expression.lineno, holds)
    if slots:
        _Marker(slots).visit(tree)


def report() -> None:
    untold = ((*line, _has_run[slot] == 1) for slot, line in _lines.items() if slot not in _told)
    points.chooser.tell("lines", *(field for line in untold for field in line))


def install() -> None:
    global _has_run
    _has_run = mmap.mmap(-1, _SLOTS)
    setattr(builtins, _MARK, _ran)
    rewriting.changes.append(_mark)
