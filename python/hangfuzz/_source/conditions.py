"""Instruments the tests in a file: comparisons, truth tests, and `any` or `all` of an array."""

from __future__ import annotations

import ast
import zlib
from collections import Counter
from typing import Any, NamedTuple

from .._base.ownership import shown
from .syntax import called, name_of

WATCHER = "tests"  # The instrumented code calls its methods.

_OPERATORS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_ARRAY_TESTS, _ORDERINGS = ("any", "all"), ("lt", "le", "gt", "ge")


class Test(NamedTuple):
    """The code holds it as a constant tuple."""

    key: str  # From its text and its function's name, so that it survives edits elsewhere.
    operator: str  # As in the `operator` module, or "any" or "all". A truth test is "ne", against zero.
    left: str  # The operands' names, or else their text.
    right: str
    decides: bool  # Whether the code branches on it here, and does not just keep the result.
    ends_loop: bool
    file: str
    negated: bool  # It follows a `not`.


def _is_remainder(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)


def _name(node: ast.expr) -> str:
    operand = node.left if isinstance(node, ast.BinOp) and _is_remainder(node) else node
    if isinstance(operand, ast.Call) and called(operand) == "len" and len(operand.args) == 1:
        return f"len({_name(operand.args[0])})"
    return name_of(operand) or ast.unparse(operand)


def _is_comparison(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _OPERATORS


def _is_method_call(node: ast.expr, names: tuple[str, ...]) -> bool:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute) or node.keywords:
        return False
    return called(node) in names and all(type(arg) is not ast.Starred for arg in node.args)


def _is_array_test(node: ast.expr) -> bool:
    """As `mask.any()` or `torch.any(mask)`."""
    return _is_method_call(node, _ARRAY_TESTS)


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._scope = [shown(file)]
        self._alike: Counter[str] = Counter()
        self._negated: set[ast.expr] = set()

    def _call(self, method: str, node: ast.expr, *arguments: ast.expr) -> ast.expr:
        watcher = ast.copy_location(ast.Name(f"__hangfuzz_{WATCHER}__", ast.Load()), node)
        function = ast.copy_location(ast.Attribute(watcher, method, ast.Load()), node)
        function.end_lineno, function.end_col_offset = node.lineno, node.col_offset  # The call's line.
        return ast.copy_location(ast.Call(function, list(arguments), []), node)

    def _describe(self, node: ast.expr, *fields: Any) -> ast.expr:
        text = f"{self._scope} {ast.unparse(node)}"
        self._alike[text] += 1
        key = zlib.crc32(f"{text} {self._alike[text]}".encode(errors="replace"))
        constant: Any = (f"{key:08x}", *fields, self._scope[0], node in self._negated)
        return ast.copy_location(ast.Constant(constant), node)

    def _operand(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BinOp) and _is_remainder(node):
            return self._call("remainder", node, self.visit(node.left), self.visit(node.right))
        visited: ast.expr = self.visit(node)
        return visited

    def _comparison(self, node: Any, decides: bool, ends_loop: bool) -> ast.expr:
        left, right = node.left, node.comparators[0]
        operator = _OPERATORS[type(node.ops[0])]
        if operator in ("eq", "ne") and isinstance(left, ast.Constant):
            left, right = right, left
        test = self._describe(node, operator, _name(left), _name(right), decides, ends_loop)
        return self._call("compare", node, test, self._operand(left), self.visit(right))

    def _comparing_call(self, node: Any) -> ast.expr:
        left, right = [node.func.value, *node.args][-2:]
        test = self._describe(node, node.func.attr, _name(left), _name(right), False, False)
        return self._call("compare_by_method", node, test, *map(self.visit, (node.func.value, *node.args)))

    def _array_test(self, node: Any, decides: bool, ends_loop: bool) -> ast.expr:
        array = node.args[0] if node.args else node.func.value
        test = self._describe(
            node, node.func.attr, f"{name_of(array) or f'({_name(array)})'}.sum()", "", decides, ends_loop
        )
        return self._call("reduce", node, test, *map(self.visit, (node.func.value, *node.args)))

    def _condition(self, node: ast.expr, ends_loop: bool = False) -> Any:
        """For an expression of which only the truth is used."""
        if isinstance(node, ast.BoolOp):
            node.values = [self._condition(part, ends_loop) for part in node.values]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            self._negated.add(node.operand)
            node.operand = self._condition(node.operand, ends_loop)
        elif _is_comparison(node):
            return self._comparison(node, True, ends_loop)
        elif _is_array_test(node):
            return self._array_test(node, True, ends_loop)
        elif not isinstance(node, ast.Constant) and not called(node).startswith("__hangfuzz"):
            test = self._describe(node, "ne", _name(node), "", True, ends_loop)
            return self._call("truth", node, test, self._operand(node))
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        return self._comparison(node, False, False) if _is_comparison(node) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _is_method_call(node, _ORDERINGS) and node.args:
            return self._comparing_call(node)
        return self._array_test(node, False, False) if _is_array_test(node) else self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """As in `done and stop()`."""
        if not isinstance(node.value, ast.BoolOp):
            return self.generic_visit(node)
        *tests, last = node.value.values
        node.value.values = [*map(self._condition, tests), self.visit(last)]
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard, node.body = node.guard and self._condition(node.guard), list(map(self.visit, node.body))
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self._condition(node) if isinstance(node.op, ast.Not) else self.generic_visit(node)

    def visit_If(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        test, node.test = self._condition(node.test, isinstance(node, ast.While)), ast.Constant(None)
        self.generic_visit(node)
        node.test = test
        return node

    visit_IfExp = visit_While = visit_If

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter, node.ifs = self.visit(node.iter), list(map(self._condition, node.ifs))
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return node  # Turning it could only stop the job loudly.

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        self._scope.append(node.name)
        self.generic_visit(node)
        self._scope.pop()
        return node

    visit_ClassDef = visit_FunctionDef


def instrument(tree: ast.Module, file: str) -> None:
    _Instrumenter(file).visit(tree)
