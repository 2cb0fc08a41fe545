"""What shape-only tensors leave open: how large a scalar is, and which entry of a row is the greatest.

Each is varied where it is computed, so a reduction after that still gives all ranks one value. Ranks that
compute it from equal tensors, such as reduced gradients, get the same variation.
"""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from .._cuda.host import host
from .._hooks.autograd import is_in_backward
from .._rank import Number, Point, Rank, current

_LEAST_FACTOR, _GREATEST_FACTOR = 1e-3, 1e3
_MAX_BRANCHES = 1024  # A longer row is a vocabulary, and no router's.

ALIKE = Point(
    "shape_only.choice",
    "routing",
    "all rows of rank {rank}'s shape-only scores choose the same entries here",
    "a batch can hold samples of one kind only",
)


@functools.cache
def _scalar_point(operator: str) -> Point:
    story = "the scalar that rank {rank} computes here from shape-only tensors is {value} times the usual"
    return Point(f"shape_only.{operator}", "value", story, "the real model's value can be that far off")


class _Decisions:
    """They are remembered, since one rank may compute a value once more than the others do, to log it."""

    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._choose = functools.lru_cache(maxsize=4096)(self._ask)
        self._retract = functools.cache(lambda point: rank.driver.retract(point))

    def _ask(self, point: Point, digest: int, real: Number, low: Number, high: Number) -> Number:
        return self._rank.choose(point, real, low, high, lambda: f"{digest:x}")

    def decide(self, point: Point, digest: int, real: Number, low: Number, high: Number) -> Number:
        if not self._rank.may_vary or is_in_backward():
            return real
        if host.out_of_turn:  # The host has run ahead. Other ranks would be varied, and this one not.
            self._retract(point)
            return real
        return type(real)(self._choose(point, digest, real, low, high))


def vary_scalar(operator: str, scalar: Tensor, digest: int) -> None:
    decisions = current().part(_Decisions)
    if (
        factor := decisions.decide(_scalar_point(operator), digest, 1.0, _LEAST_FACTOR, _GREATEST_FACTOR)
    ) != 1:
        largest = torch.finfo(scalar.dtype).max
        scalar.copy_(
            torch.where(scalar.isfinite(), (scalar.double() * factor).clamp(-largest, largest), scalar)
        )


def vary_choice(scores: Tensor, indices: Tensor, digest: int) -> None:
    """`indices` were chosen along the last dimension of `scores`."""
    width = scores.shape[-1]
    rows = scores.numel() // max(width, 1)
    if (
        rows > 1
        and width <= _MAX_BRANCHES
        and current().part(_Decisions).decide(ALIKE, digest, False, False, True)
    ):
        indices.copy_(indices.reshape(rows, -1)[:1].repeat(rows, 1).view(indices.shape))
