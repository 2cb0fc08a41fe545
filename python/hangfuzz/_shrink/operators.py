"""Runs one ATen operator: for real if all that it touches is small, and otherwise on summaries alone."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._cuda import schemas
from .._cuda.placement import tensors_in
from .._rank import current
from . import error_attribution, inference, open_values, shapes, storages, summaries, values
from .arguments import NotPlain, scan, swap
from .shapes import Layout, Operand, Plan
from .storages import STEERED, ShapeOnly
from .summaries import INFINITE, USUAL, Summary

Kwargs = dict[str, Any]

# These read only the shape of their first argument.
_IGNORE_FIRST = schemas.MAKE_ALIKE.union(
    """copy copy_ fill fill_ zero zero_ normal_ uniform_ random_ bernoulli_ exponential_ cauchy_ geometric_
    log_normal_""".split()
)
# A number that is not finite spreads through these. Elsewhere it is a bound, or the order of a norm.
_ARITHMETIC = frozenset("add addcdiv addcmul lerp mul rsub sub".split())
# Their integer results index a dimension of their first argument.
_CHOOSE = frozenset("argmax argmin kthvalue max median min mode multinomial sort topk".split())
_MAX_REAL_INDICES = 1 << 22
_MAX_REALISED = 1 << 28  # Elements, for an operator that cannot do without values.
_MAX_PLANS = 4096


class _Known(NamedTuple):
    """What follows from a call's key. Tensors are numbered in the order of the arguments."""

    plan: Plan | Exception
    seed: int
    read: list[int]
    written: list[int]
    large: list[int]  # Those that reach the threshold.


class Operator:
    """All that depends only on the operator is decided once, and all that depends on shapes once for each."""

    def __init__(self, op: Any) -> None:
        self.op, self.name = op, op._opname
        self._call = op._op  # Past the overload's Python wrapper.
        self._threshold = storages.threshold()
        stem = self.name.removeprefix("_foreach_").rstrip("_")
        parameters = op._schema.arguments
        self._names = [parameter.name for parameter in parameters]
        self._written = schemas.written_parameters(op)
        self._optional = {p.name for p in parameters if p.has_default_value() and p.default_value is None}
        self._unread = [p.name for p in parameters if p.is_out]
        if self.name in _IGNORE_FIRST:
            self._unread.append(self._names[0])
        self._is_random = torch.Tag.nondeterministic_seeded in op.tags
        self._is_pointwise = torch.Tag.pointwise in op.tags and not self._is_random
        self._needs_values = schemas.needs_values(op)
        self._only_updates = bool(self._written) and not any(p.is_out for p in parameters)
        # Otherwise a number such as the learning rate would need a new plan at each step.
        self._numbers_shape = not (self._is_pointwise or self._only_updates or stem != self.name)
        self._spreads = stem in _ARITHMETIC
        self._chooses = self.name in _CHOOSE
        self._rule = inference.RULES.get(stem, inference.pointwise if self._is_pointwise else None)
        self._plans: dict[object, _Known] = {}

    def __call__(self, args: Any, kwargs: Kwargs) -> Any:
        tensors: list[Tensor] = []
        numbers: list[float] = []
        key: list[object] = []
        try:
            scan(args, tensors, numbers, key, self._numbers_shape)
            for name, value in kwargs.items():
                # A rank that runs ahead leaves out such a None, and must get the digests that others get.
                if value is not None or name not in self._optional:
                    key.append(name)
                    scan((value,), tensors, numbers, key, self._numbers_shape)
            tags = [tensor.untyped_storage().hangfuzz_holds for tensor in tensors]  # type: ignore[attr-defined]
        except (NotPlain, RuntimeError):
            return self.op(*args, **kwargs)

        all_real = storages.REAL.issuperset(map(type, tags))
        if all_real and self._cannot_grow(tensors):
            return self._compute(args, kwargs, tensors, tags)

        signature = tuple(key)
        known = self._plans.get(signature) or self._add_plan(signature, args, kwargs, tensors)
        plan = known.plan
        if not isinstance(plan, Plan):
            return self._compute_without_plan(args, kwargs, tensors, tags, plan)
        if plan.has_large_result or any(type(tags[at]) not in storages.REAL for at in known.large):
            step = self._infer(args, kwargs, tensors, tags, known, numbers)
            return self._pretend(plan, known, step, tensors)
        if all_real:
            return self._compute(args, kwargs, tensors, tags)
        return self._compute_on_made_up(args, kwargs, tensors, tags)

    def _cannot_grow(self, tensors: list[Tensor]) -> bool:
        """Spares most small operators their meta kernels, which are slow."""
        if self._only_updates or self._needs_values:
            return True
        return self._is_pointwise and math.prod(map(math.prod, {t.shape for t in tensors})) < self._threshold

    def _given(self, args: Any, kwargs: Kwargs) -> Kwargs:
        return {**dict(zip(self._names, args, strict=False)), **kwargs}

    def _targets(self, args: Any, kwargs: Kwargs) -> list[Tensor]:
        """The tensors that it writes."""
        targets: list[Tensor] = []
        for name, at in self._written.items():
            value = args[at] if at < len(args) else kwargs.get(name)
            if value is not None:
                targets += [value] if isinstance(value, Tensor) else tensors_in((value,))
        return targets

    def _add_plan(self, signature: object, args: Any, kwargs: Kwargs, tensors: list[Tensor]) -> _Known:
        owners = [name for name, value in self._given(args, kwargs).items() for _ in tensors_in((value,))]
        read = [at for at, name in enumerate(owners) if name not in self._unread]
        written = [at for at, name in enumerate(owners) if name in self._written]
        large = [at for at, tensor in enumerate(tensors) if tensor.numel() >= self._threshold]
        plan: Plan | Exception
        try:
            plan = shapes.plan(self.op, args, kwargs, written)
        except Exception as error:
            plan = error.with_traceback(None)
            if isinstance(error, NotImplementedError) and self._only_updates and not self.op._schema.returns:
                plan = Plan([None], None, {}, False)
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        known = self._plans[signature] = _Known(
            plan, shapes.seed_of(self.name, signature), read, written, large
        )
        return known

    def _compute(self, args: Any, kwargs: Kwargs, tensors: list[Tensor], tags: list[Any]) -> Any:
        """On real tensors. Results that come from made-up values are tagged so."""
        if not any(tags):
            return self._call(*args, **kwargs)
        level = max(filter(None, tags))
        try:
            result = self._call(*args, **kwargs)
        except (RuntimeError, IndexError) as error:
            if self._needs_values or isinstance(self._add_plan(None, args, kwargs, tensors).plan, Plan):
                current().part(ShapeOnly).rejection = error
            raise
        if self._written:
            own = min(level, USUAL) if self._only_updates and not self._unread else level
            for tensor in self._targets(args, kwargs):
                _raise_tag(tensor, own)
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

    def _compute_on_made_up(self, args: Any, kwargs: Kwargs, tensors: list[Tensor], tags: list[Any]) -> Any:
        """For small views of shape-only tensors."""
        real, stand_ins = tensors[:], dict[int, Tensor]()
        for at, tensor in enumerate(tensors):
            if type(tags[at]) not in storages.REAL:
                if id(tensor) not in stand_ins:
                    stand_ins[id(tensor)] = values.realised(tensor)
                real[at] = stand_ins[id(tensor)]
                tags[at] = storages.holds(real[at])
        result = self._compute(swap(args, stand_ins), kwargs and swap(kwargs, stand_ins), real, tags)
        originals = {}
        for tensor in self._targets(args, kwargs):
            if (stand_in := stand_ins.get(id(tensor))) is not None:
                values.write_back(tensor, stand_in)
                originals[id(stand_in)] = tensor
        return swap(result, originals) if originals else result

    def _compute_without_plan(
        self, args: Any, kwargs: Kwargs, tensors: list[Tensor], tags: list[Any], why: Exception
    ) -> Any:
        """The result's shape depends on values, no meta kernel exists, or the call is wrong."""
        if sum(tensor.numel() for tensor in tensors if storages.is_shape_only(tensor)) < _MAX_REALISED:
            return self._compute_on_made_up(args, kwargs, tensors, tags)
        if self._needs_values or isinstance(why, NotImplementedError):
            current().driver.unsupported(f"{self.op} needs the values of a large shape-only tensor")
        raise why

    def _infer(
        self,
        args: Any,
        kwargs: Kwargs,
        tensors: list[Tensor],
        tags: list[Any],
        known: _Known,
        numbers: list[float],
    ) -> inference.Step:
        operands, parts, seed, level = [], [], known.seed, USUAL
        for at in known.read:
            part = values.summary_with(tensors[at], tags[at])
            operands.append(tensors[at])
            parts.append(part)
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

    def _pretend(self, plan: Plan, known: _Known, step: inference.Step, tensors: list[Tensor]) -> Any:
        summary = step.usual if self._rule is None else self._rule(step)
        if written := known.written:
            if summary is step.usual and written[0] in known.read and summary.level < INFINITE:
                # A step does not resize the weights.
                summary = Summary(summary.digest, step.summaries[0].level)
            for number, at in enumerate(written):
                _overwrite(tensors[at], plan.resized.get(at), summaries.from_offset(summary, number))
        results: list[Any] = []
        for made in plan.results:
            if type(made) is Layout:
                made = self._make(made, summaries.from_offset(summary, len(results)), step)
            elif type(made) is Operand:
                made = tensors[made.position]
            results.append(made)
        if not written and step.operands and summary.constant is None and type(plan.results[0]) is Layout:
            if self._chooses or plan.results[0].elements == 1:
                self._vary(step.args, step.kwargs, results, summary.digest)
        return results[0] if plan.assemble is None else plan.assemble(results)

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
        if elements >= self._threshold:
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


def _raise_tag(tensor: Tensor, level: float) -> None:
    """Of a real tensor, part of whose storage was written."""
    storage: Any = tensor.untyped_storage()
    if not tensor.dtype.is_floating_point:
        storage.hangfuzz_holds = STEERED
    elif level > (storage.hangfuzz_holds or 0):
        storage.hangfuzz_holds = level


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
            _raise_tag(tensor, storages.holds(made) or USUAL)


# An operator holds the threshold, so this is cleared when that changes.
operator_for = functools.cache(Operator)
