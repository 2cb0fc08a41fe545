"""What shape-only tensors leave open: how large a scalar is, and which entry of a row is the greatest.

Each is varied where it is computed, so a reduction after that still gives all ranks one value. Ranks that
compute it from equal tensors, such as reduced gradients, get the same variation.
"""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from .._gpu import arithmetic
from .._vary import points
from .._vary.points import Number, Point

_LEAST_FACTOR, _GREATEST_FACTOR = 1e-3, 1e3
_MOST_BRANCHES = 1024  # A longer row is a vocabulary, and no router's.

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


@functools.lru_cache(maxsize=4096)
def _decide(point: Point, digest: int, real: Number, low: Number, high: Number) -> Number:
    """Remembered, since one rank may compute a value once more than the others do, to log it."""
    return points.choose(point, real, low, high, lambda: f"{digest:x}")


@functools.cache
def _retract(point: Point) -> None:
    points.chooser.retract(point)


def _may_ask(point: Point) -> bool:
    if not points.is_active() or torch._C._current_graph_task_id() != -1:
        return False
    if arithmetic.out_of_turn:  # The host has run ahead. Other ranks would be varied, and this one not.
        _retract(point)
    return not arithmetic.out_of_turn


def vary_scalar(operator: str, scalar: Tensor, digest: int) -> None:
    point = _scalar_point(operator)
    if _may_ask(point) and (factor := _decide(point, digest, 1.0, _LEAST_FACTOR, _GREATEST_FACTOR)) != 1:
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
        and width <= _MOST_BRANCHES
        and _may_ask(ALIKE)
        and _decide(ALIKE, digest, False, False, True)
    ):
        indices.copy_(indices.reshape(rows, -1)[:1].repeat(rows, 1).view(indices.shape))
