"""The order of sets. Another hash seed leaves a set of two as it was every other time, so it is reversed.

script/host.cpp offers the point, since it must be known before the script begins.
"""

from __future__ import annotations

import ast
import enum
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from .._base.events import Function
from .._hooks import interpreter, models
from .._rank import Rank, current
from .._source.rewriting import Rewriter
from .._source.survey import survey

_POINT = "hash.order"


def _number_of(item: object) -> int:
    """In place of its address, which would differ from one replay to the next."""
    numbers = current().part(SetOrder).numbers
    return numbers.setdefault(id(item), len(numbers))


def _number_instances(kind: Any) -> Any:
    if inspect.isclass(kind) and inspect.getattr_static(kind, "__hash__") is vars(object)["__hash__"]:
        setattr(kind, "__hash__", _number_of)  # noqa: B010
    return kind


def _has_a_hash_of_this_process(item: object) -> bool:
    if isinstance(item, tuple):
        return any(map(_has_a_hash_of_this_process, item))
    is_known = isinstance(item, (str, bytes, nn.Module, nn.Parameter))
    return is_known or type(item).__hash__ in (enum.Enum.__hash__, _number_of)


def _iterate_backwards(proceed: Function, items: Any) -> Iterator[object]:
    listed = list(proceed(items))
    return iter(listed[::-1] if any(map(_has_a_hash_of_this_process, listed[:2])) else listed)


class SetOrder:
    def __init__(self, rank: Rank) -> None:
        self._is_chosen = False
        self.numbers: dict[int, int] = {}  # By address.
        self._uses_sets = bool(rank.job.file) and survey(rank.job.file).uses_sets
        if self._uses_sets:
            self._decorator = rank.part(Rewriter).add(self._decorate, "numbered", _number_instances)
        rank.plan_known.subscribe(self._prepare)
        rank.started.subscribe(self._start)

    def _decorate(self, tree: ast.Module, file: str) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                first = (*node.decorator_list, node)[0]
                node.decorator_list.insert(0, ast.copy_location(ast.Name(self._decorator, ast.Load()), first))

    def _prepare(self, points: Sequence[str]) -> None:
        self._is_chosen = _POINT in points
        for hook in models.HASHES if self._is_chosen or self._uses_sets else ():
            hook.redirect(_number_of)

    def _start(self, number: int) -> None:
        for hook in interpreter.ITERATE_SETS if self._is_chosen and number % 2 else ():
            hook.subscribe(_iterate_backwards)
