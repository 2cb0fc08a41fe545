"""The order of sets. Another hash seed leaves a set of two as it was every other time, so it is reversed.

script/host.cpp offers the point, since it must be known before the script begins.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from .._base.events import Function
from .._hooks import interpreter, models
from .._rank import Rank
from .._source.survey import survey

_POINT = "hash.order"


def _has_a_hash_of_this_process(item: object) -> bool:
    if isinstance(item, tuple):
        return any(map(_has_a_hash_of_this_process, item))
    return (
        isinstance(item, (str, bytes, nn.Module, nn.Parameter)) or type(item).__hash__ is enum.Enum.__hash__
    )


def _iterate_backwards(proceed: Function, items: Any) -> Iterator[object]:
    listed = list(proceed(items))
    return iter(listed[::-1] if any(map(_has_a_hash_of_this_process, listed[:2])) else listed)


class SetOrder:
    def __init__(self, rank: Rank) -> None:
        self._is_chosen = False
        self._numbers: dict[int, int] = {}  # By address.
        self._counter = itertools.count()
        self._rank = rank
        rank.plan_known.subscribe(self._prepare)
        rank.started.subscribe(self._start)

    def _prepare(self, points: Sequence[str]) -> None:
        self._is_chosen = _POINT in points
        for hook in models.HASHES if self._is_chosen or survey(self._rank.job.file).uses_sets else ():
            hook.redirect(self._number_of)

    def _number_of(self, item: object) -> int:
        """In place of its address, which would differ from one replay to the next."""
        if id(item) not in self._numbers:
            self._numbers[id(item)] = next(self._counter)
        return self._numbers[id(item)]

    def _start(self, number: int) -> None:
        for hook in interpreter.ITERATE_SETS if self._is_chosen and number % 2 else ():
            hook.subscribe(_iterate_backwards)
