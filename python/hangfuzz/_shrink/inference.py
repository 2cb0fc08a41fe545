"""What can be said of an operator's result from the summaries of its operands.

Above all it keeps tests for NaN and infinity true, since scripts branch on them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .._base.events import Function
from .._cuda.unknown_kernels import HIGHEST, LOWEST
from .._rank import current
from . import summaries, values
from .storages import ShapeOnly
from .summaries import INFINITE, NAN, USUAL, Summary


@dataclass(slots=True)
class Step:
    """One call of an operator."""

    op: Any
    args: Any
    kwargs: dict[str, Any]
    operands: Sequence[Tensor]  # Those whose values it reads.
    summaries: Sequence[Summary]
    usual: Summary  # What the result is, if no rule knows better.


Rule = Callable[[Step], Summary]


def _filled_with(number: summaries.Number) -> Rule:
    return lambda step: summaries.constant(number)


def _filled_from(position: int) -> Rule:
    def rule(step: Step) -> Summary:
        return step.summaries[0] if step.summaries else summaries.constant(step.args[position])

    return rule


def _on_samples(step: Step, samples: Sequence[Sequence[summaries.Number]]) -> Summary:
    """Runs a pointwise operator on a few numbers of each operand. Equal results make a constant."""
    small = {
        id(operand): torch.stack(list(map(values.scalar, numbers))).to(operand.dtype)
        for operand, numbers in zip(step.operands, samples, strict=True)
    }
    width = max(map(len, samples), default=1)
    args, kwargs = tree_map_only(
        Tensor,
        lambda tensor: small.get(id(tensor), torch.zeros(1, dtype=tensor.dtype)).expand(width).clone(),
        (step.args, step.kwargs),
    )
    result = step.op(*args, **kwargs)
    if not isinstance(result, Tensor) or result.is_complex():
        return step.usual
    first, *others = map(summaries.constant, result.tolist())
    return first if all(other.digest == first.digest for other in others) else step.usual


def pointwise(step: Step) -> Summary:
    samples = []
    for summary in step.summaries:
        if summary.constant is None:
            return step.usual
        samples.append([summary.constant])
    return _on_samples(step, samples)


def _bounds(operand: Tensor, summary: Summary) -> list[summaries.Number]:
    if summary.constant is not None:
        return [summary.constant]
    if not operand.dtype.is_floating_point:
        return [0, 1]
    if summary.level >= INFINITE:
        return [math.nan if summary.level == NAN else math.inf]
    return [LOWEST * summary.level, HIGHEST * summary.level]


def _are_the_same(step: Step) -> bool:
    return (
        len(step.summaries) == 2
        and step.summaries[0] == step.summaries[1]
        and step.operands[0].shape == step.operands[1].shape
    )


def _comparison(step: Step) -> Summary:
    bounds = list(map(_bounds, step.operands, step.summaries))
    if sum(len(pair) > 1 for pair in bounds) > 1 and not _are_the_same(step):
        return Summary(step.usual.digest)
    return _on_samples(step, bounds)._replace(level=USUAL)


def _difference(step: Step) -> Summary:
    cancels = _are_the_same(step) and step.kwargs.get("alpha", 1) == 1 and step.usual.level < INFINITE
    return summaries.constant(0) if cancels else pointwise(step)


def _copy(step: Step) -> Summary:
    return step.summaries[0]


def _selection(step: Step) -> Summary:
    """Each element of the result is one of the first operand's."""
    return step.summaries[0] if step.summaries[0].constant is not None else step.usual


def _joining(step: Step) -> Summary:
    return _selection(step) if len(set(step.summaries)) == 1 else step.usual


def _norm(step: Step) -> Summary:
    return step.summaries[0] if step.summaries[0].constant == 0 else step.usual


def _sum(step: Step) -> Summary:
    number, operand = step.summaries[0].constant, step.operands[0]
    if number is None:
        return step.usual
    dims = step.args[1] if len(step.args) > 1 and step.args[1] else range(operand.dim())
    return summaries.constant(number * math.prod(operand.shape[dim] for dim in dims))


def accept_first_sample(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    """For an initialiser that draws again while any value is out of bounds, as made-up ones stay."""
    state = current().part(ShapeOnly)
    state.is_sampling = True
    try:
        return proceed(*args, **kwargs)
    finally:
        state.is_sampling = False


def _quantifier(otherwise: bool) -> Rule:
    def rule(step: Step) -> Summary:
        number = False if current().part(ShapeOnly).is_sampling else step.summaries[0].constant
        return summaries.constant(otherwise if number is None else bool(number))

    return rule


def _finite(step: Step) -> Summary:
    level = step.usual.level
    return pointwise(step) if level < INFINITE else Summary(step.usual.digest)


def _bounded_above(step: Step) -> Summary:
    return Summary(step.usual.digest) if step.usual.level == INFINITE else step.usual


def _where(step: Step) -> Summary:
    condition = step.summaries[0].constant
    if condition is None or len(step.summaries) < 3:
        return step.usual
    return step.summaries[1 if condition else 2]


def _masked_fill(step: Step) -> Summary:
    condition = step.summaries[1].constant
    if condition is None:
        return step.usual
    if not condition:
        return step.summaries[0]
    return step.summaries[2] if len(step.summaries) > 2 else summaries.constant(step.args[2])


def _named(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


# By the operator's name, without the underscore of its in-place form.
RULES: dict[str, Rule] = {
    **_named("empty empty_like empty_strided empty_permuted new_empty new_empty_strided", _filled_with(0)),
    **_named("zero zeros zeros_like new_zeros", _filled_with(0)),
    **_named("ones ones_like new_ones", _filled_with(1)),
    **_named("fill full full_like", _filled_from(1)),
    "new_full": _filled_from(2),
    **_named("eq ne lt le gt ge isnan isinf isposinf isneginf", _comparison),
    "sub": _difference,
    **_named("copy clone _to_copy lift_fresh_copy", _copy),
    **_named("amax amin embedding flip gather index index_select max mean median repeat roll", _selection),
    **_named("cat stack", _joining),
    **_named("linalg_vector_norm norm count_nonzero", _norm),
    "sum": _sum,
    "any": _quantifier(True),
    "all": _quantifier(False),
    "nan_to_num": _finite,
    **_named("clamp clamp_max fmin hardtanh minimum", _bounded_above),
    "where": _where,
    "masked_fill": _masked_fill,
}
