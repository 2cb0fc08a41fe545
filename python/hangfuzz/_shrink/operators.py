"""Runs one ATen operator: for real if all that it touches is small, and otherwise on summaries alone."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.utils._pytree import tree_map_only, tree_unflatten

from .._cuda.placement import tensors_in
from .._rank import current
from . import error_attribution, inference, open_values, shapes, storages, summaries, values
from .shapes import Layout, Operand, Plan
from .storages import STEERED, ShapeOnly
from .summaries import INFINITE, USUAL, Summary

Kwargs = dict[str, Any]

# These read only the shape of their first argument.
_IGNORE_FIRST = frozenset(
    """copy copy_ fill fill_ zero zero_ normal_ uniform_ random_ bernoulli_ exponential_ cauchy_ geometric_
    log_normal_ empty_like zeros_like ones_like full_like rand_like randn_like randint_like new_empty
    new_empty_strided new_zeros new_ones new_full""".split()
)
# A number that is not finite spreads through these. Elsewhere it is a bound, or the order of a norm.
_ARITHMETIC = frozenset("add addcdiv addcmul lerp mul rsub sub".split())
# Their integer results index a dimension of their first argument.
_CHOOSE = frozenset("argmax argmin kthvalue max median min mode multinomial sort topk".split())
_MAX_REAL_INDICES = 1 << 22
_MAX_REALISED = 1 << 28  # Elements, for an operator that cannot do without values.
_MAX_PLANS = 4096
_PLAIN_DISPATCH = Tensor.__torch_dispatch__


class _NotPlain(Exception):
    """An argument is sparse, on the meta device, or a tensor subclass that runs operators itself."""


class Operator:
    """All that depends only on the operator is decided once, and all that depends on shapes once for each."""

    def __init__(self, op: Any) -> None:
        self.op, self.name = op, op._opname
        stem = self.name.removeprefix("_foreach_").rstrip("_")
        parameters = op._schema.arguments
        self._names = [parameter.name for parameter in parameters]
        self._written = [p.name for p in parameters if p.alias_info and p.alias_info.is_write]
        self._optional = {p.name for p in parameters if p.has_default_value() and p.default_value is None}
        self._unread = [p.name for p in parameters if p.is_out]
        if self.name in _IGNORE_FIRST:
            self._unread.append(self._names[0])
        self._is_random = torch.Tag.nondeterministic_seeded in op.tags
        self._is_pointwise = torch.Tag.pointwise in op.tags and not self._is_random
        self._needs_values = not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(
            op.tags
        )
        self._only_updates = bool(self._written) and not any(p.is_out for p in parameters)
        # Otherwise a number such as the learning rate would need a new plan at each step.
        self._numbers_shape = not (self._is_pointwise or self._only_updates or stem != self.name)
        self._spreads = stem in _ARITHMETIC
        self._chooses = self.name in _CHOOSE
        self._rule = inference.RULES.get(stem, inference.pointwise if self._is_pointwise else None)
        self._plans: dict[object, tuple[Plan | Exception, int, list[int], list[int]]] = {}

    def __call__(self, args: Any, kwargs: Kwargs) -> Any:
        tensors: list[Tensor] = []
        numbers: list[float] = []
        key: list[object] = []
        try:
            self._scan(args, tensors, numbers, key)
            for name, value in kwargs.items():
                # A rank that runs ahead leaves out such a None, and must get the digests that others get.
                if value is not None or name not in self._optional:
                    key.append(name)
                    self._scan((value,), tensors, numbers, key)
            tags = [tensor.untyped_storage().hangfuzz_holds for tensor in tensors]  # type: ignore[attr-defined]
        except (_NotPlain, RuntimeError):
            return self.op(*args, **kwargs)

        all_real, any_large = True, False
        for tensor, held in zip(tensors, tags, strict=True):
            if held is not None and type(held) is not float:
                all_real = False
                any_large = any_large or tensor.numel() >= storages.threshold()
        if all_real and self._cannot_grow(tensors):
            return self._compute(args, kwargs, tensors, tags)

        signature = tuple(key)
        plan, seed, read, written = self._plans.get(signature) or self._add_plan(signature, args, kwargs)
        if not isinstance(plan, Plan):
            return self._compute_without_plan(args, kwargs, tensors, plan)
        if any_large or plan.has_large_result:
            step = self._infer(args, kwargs, [tensors[at] for at in read], seed, numbers)
            return self._pretend(plan, step, tensors, written, written and written[0] in read)
        if all_real:
            return self._compute(args, kwargs, tensors, tags)
        return self._compute_on_made_up(args, kwargs, tensors)

    def _scan(self, arguments: Any, tensors: list[Tensor], numbers: list[float], key: list[object]) -> None:
        for value in arguments:
            kind = type(value)
            if kind is Tensor or kind is Parameter or (kind is not int and isinstance(value, Tensor)):
                if not value.is_cpu or kind.__torch_dispatch__ is not _PLAIN_DISPATCH:
                    raise _NotPlain
                tensors.append(value)
                key += value.shape, value.stride(), value.dtype
            elif kind is list or kind is tuple:
                key.append(len(value))
                self._scan(value, tensors, numbers, key)
            elif kind is float:
                numbers.append(value if value == value else summaries.NAN)
                key += kind, value if self._numbers_shape else None
            elif kind is torch.device and value.type != "cpu":
                raise _NotPlain
            elif kind is torch.layout and value != torch.strided:
                raise _NotPlain
            elif not isinstance(value, torch._C.Generator):
                key += kind, value

    def _cannot_grow(self, tensors: list[Tensor]) -> bool:
        """Spares most small operators their meta kernels, which are slow."""
        if self._only_updates or self._needs_values:
            return True
        return (
            self._is_pointwise
            and math.prod(map(math.prod, {t.shape for t in tensors})) < storages.threshold()
        )

    def _given(self, args: Any, kwargs: Kwargs) -> Kwargs:
        return {**dict(zip(self._names, args, strict=False)), **kwargs}

    def _add_plan(self, signature: object, args: Any, kwargs: Kwargs) -> Any:
        owners = [name for name, value in self._given(args, kwargs).items() for _ in tensors_in((value,))]
        read = [at for at, name in enumerate(owners) if name not in self._unread]
        written = [at for at, name in enumerate(owners) if name in self._written]
        plan: Plan | Exception
        try:
            plan = shapes.plan(self.op, args, kwargs, written)
        except Exception as error:
            plan = error.with_traceback(None)
            if isinstance(error, NotImplementedError) and self._only_updates and not self.op._schema.returns:
                plan = Plan([None], None, {}, False)
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        self._plans[signature] = entry = plan, shapes.seed_of(self.name, signature), read, written
        return entry

    def _compute(self, args: Any, kwargs: Kwargs, tensors: list[Tensor], tags: list[Any]) -> Any:
        """On real tensors. Results that come from made-up values are tagged so."""
        level = max(filter(None, tags), default=None)
        if level is None:
            return self.op(*args, **kwargs)
        try:
            result = self.op(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            if self._shapes_suit(args, kwargs):
                current().part(ShapeOnly).rejection = error
            raise
        if self._written:
            given = self._given(args, kwargs)
            for tensor in tensors_in(given.get(name) for name in self._written):
                own = USUAL if self._only_updates and not self._unread else level
                _tag_result(tensor, max(storages.holds(tensor) or 0, min(level, own)))
        elif not self._unread or len(tensors) > 1:
            made = list(tensors_in((result,)))
            for tensor in made:
                _tag_result(tensor, level)
            if not made:
                error_attribution.note_read()
            elif level >= USUAL and tensors[0].numel() > 1 and (self._chooses or made[0].numel() == 1):
                digest = hash(tuple(values.summary_of(tensor).digest for tensor in tensors))
                self._vary(args, kwargs, made, hash((digest, shapes.seed_of(self.name))))
        return result

    def _shapes_suit(self, args: Any, kwargs: Kwargs) -> bool:
        return self._needs_values or isinstance(self._add_plan(None, args, kwargs)[0], Plan)

    def _vary(self, args: Any, kwargs: Kwargs, made: list[Tensor], digest: int) -> None:
        if self.name.startswith("_foreach_"):
            return
        if made[0].numel() == 1 and made[0].dtype.is_floating_point:
            open_values.vary_scalar(self.name.removesuffix("_forward"), made[0], digest)
        elif self._chooses and made[-1].dtype == torch.int64 and not storages.is_shape_only(made[-1]):
            if self._dimension(args, kwargs) in (-1, args[0].dim() - 1):
                open_values.vary_choice(args[0], made[-1], digest)

    def _dimension(self, args: Any, kwargs: Kwargs) -> int | None:
        """Along which an operator chooses. None is for all elements."""
        default = None if self.name.startswith("arg") else -1
        dimension: int | None = self._given(args, kwargs).get("dim", default)
        return dimension

    def _compute_on_made_up(self, args: Any, kwargs: Kwargs, tensors: list[Tensor]) -> Any:
        """For small views of shape-only tensors."""
        stand_ins = {id(tensor): values.realised(tensor) for tensor in tensors}
        real = [stand_ins[id(tensor)] for tensor in tensors]
        real_args, real_kwargs = tree_map_only(Tensor, lambda tensor: stand_ins[id(tensor)], (args, kwargs))
        result = self._compute(real_args, real_kwargs, real, list(map(storages.holds, real)))
        if not self._written:
            return result
        given = self._given(args, kwargs)
        originals = {}
        for tensor in tensors_in(given.get(name) for name in self._written):
            if (stand_in := stand_ins[id(tensor)]) is not tensor:
                values.write_back(tensor, stand_in)
                originals[id(stand_in)] = tensor
        return tree_map_only(Tensor, lambda tensor: originals.get(id(tensor), tensor), result)

    def _compute_without_plan(self, args: Any, kwargs: Kwargs, tensors: list[Tensor], why: Exception) -> Any:
        """The result's shape depends on values, no meta kernel exists, or the call is wrong."""
        if sum(tensor.numel() for tensor in tensors if storages.is_shape_only(tensor)) < _MAX_REALISED:
            return self._compute_on_made_up(args, kwargs, tensors)
        if self._needs_values or isinstance(why, NotImplementedError):
            current().driver.unsupported(f"{self.op} needs the values of a large shape-only tensor")
        raise why

    def _infer(
        self, args: Any, kwargs: Kwargs, operands: list[Tensor], seed: int, numbers: list[float]
    ) -> inference.Step:
        parts = list(map(values.summary_of, operands))
        level = USUAL
        for part in parts:
            seed = hash((seed, part[0]))
            if part[1] > level:
                level = part[1]
        if numbers:
            seed = hash((seed, *numbers))
            if self._spreads and max(numbers) > INFINITE:
                level = max(level, INFINITE if max(numbers) == math.inf else summaries.NAN)
        if self._is_random and self._given(args, kwargs).get("dropout_p", "dropout_p" not in self._names):
            seed = hash((seed, torch.randint(1 << 62, (), generator=kwargs.get("generator")).item()))
        return inference.Step(self.op, args, kwargs, operands, parts, Summary(seed, level))

    def _pretend(
        self, plan: Plan, step: inference.Step, tensors: list[Tensor], written: list[int], updates: object
    ) -> Any:
        summary = step.usual if self._rule is None else self._rule(step)
        if updates and summary is step.usual and summary.level < INFINITE:
            summary = Summary(summary.digest, step.summaries[0].level)  # A step does not resize the weights.
        for number, at in enumerate(written):
            _overwrite(tensors[at], plan.resized.get(at), summaries.from_offset(summary, number))
        results = [
            self._make(made, summaries.from_offset(summary, number), step)
            if type(made) is Layout
            else (tensors[made.position] if type(made) is Operand else made)
            for number, made in enumerate(plan.results)
        ]
        if not written and step.operands and summary.constant is None and type(plan.results[0]) is Layout:
            if self._chooses or plan.results[0].elements == 1:
                self._vary(step.args, step.kwargs, results, summary.digest)  # type: ignore[arg-type]
        return results[0] if plan.structure is None else tree_unflatten(results, plan.structure)

    def _make(self, layout: Layout, summary: Summary, step: inference.Step) -> Tensor:
        shape, stride, dtype, elements, size = layout
        if not dtype.is_floating_point:
            if self._chooses and dtype == torch.int64 and elements < _MAX_REAL_INDICES:
                return self._make_indices(layout, step)
            number = summary.constant
            if number is not None and math.isfinite(number):
                summary = summaries.constant(bool(number) if dtype == torch.bool else int(number))
            else:
                summary = Summary(summary.digest)
        if elements >= storages.threshold():
            return storages.make(shape, stride, dtype, size, summary)
        if self.name in ("sum", "count_nonzero") and summary.constant is None and dtype == torch.int64:
            shares = values.make_up(summary, shape, stride, torch.float64)
            return _tag_result((shares * (step.operands[0].numel() // max(elements, 1))).long(), STEERED)
        return values.make_up(summary, shape, stride, dtype)

    def _make_indices(self, layout: Layout, step: inference.Step) -> Tensor:
        """In range, and distinct along the dimension."""
        scores, dimension = step.args[0], self._dimension(step.args, step.kwargs)
        count = scores.numel() if dimension is None else scores.shape[dimension]
        shares = values.make_up(Summary(step.usual.digest), layout.shape, layout.stride, torch.float64)
        indices = (shares * (1 << 40)).long()
        if dimension is not None and len(layout.shape) == scores.dim() and layout.elements:
            first = indices.narrow(dimension, 0, 1)
            indices = first + torch.ones_like(indices).cumsum(dimension)
        return _tag_result(indices % max(count, 1), STEERED)


def _tag_result(tensor: Tensor, level: float) -> Tensor:
    if tensor.layout == torch.strided:
        storages.tag(tensor, level if tensor.dtype.is_floating_point else STEERED)
    return tensor


def _overwrite(tensor: Tensor, resized: Layout | None, summary: Summary) -> None:
    if resized is not None:
        tensor.set_(storages.make(*resized[:3], resized.size, summary))  # type: ignore[call-overload]
    if storages.is_shape_only(tensor) or tensor.numel() >= storages.threshold():
        if summary.constant is None and not tensor.dtype.is_floating_point:
            summary = Summary(summary.digest)
        storages.write(tensor, summary)
    else:
        made = values.make_up(summary, (tensor.numel(),), (1,), tensor.dtype)
        tensor.copy_(made.view(tensor.shape))
        if summary.constant is None:
            _tag_result(tensor, max(storages.holds(tensor) or 0, storages.holds(made) or USUAL))


operator_for = functools.cache(Operator)
