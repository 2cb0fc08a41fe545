"""Counts a plain run's work, and tells the engine when it will not fit. cli/fitting.cpp acts on that.

Work is in seconds of a typical core, from counts and never from a clock, so that every machine fits a job
alike. It is counted before it is done.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._base.batches import leaves_of
from .._base.events import Function
from .._hooks.loaders import Fetch, Loaders
from .._hooks.models import CALL_MODULE
from .._rank import Rank

_MODULE_CALL = 5e-5
_SHAPE_ONLY_MODULE_CALL = 5e-4
_WITH_GRADIENTS = 3
_PASS = 1e-3
_DISTRIBUTED_CALL = 3e-4
_MULTIPLY_AND_ADD = 1e-10
_PARAMETER_IN_A_STEP = 1.5e-8
_BATCH = 2e-4
_ELEMENT_OF_A_BATCH = 2e-8
_REPEATED_ELEMENT = 3e-9
# With gradients and Adam's state, 2 GiB.
_PARAMETERS_OF_ALL_RANKS = 1 << 27


def _multiplications(module: nn.Module, inputs: Sequence[object]) -> int:
    """For a layer whose weights each meet every position of its input."""
    first = inputs[0] if inputs else None
    with torch._C.DisableTorchFunction():
        weights = [
            weight for weight in module._parameters.values() if weight is not None and weight.dim() > 1
        ]
        if not weights or not isinstance(first, Tensor) or first.is_nested or not first.is_floating_point():
            return 0
        stride = getattr(module, "stride", ()) if weights[0].dim() > 2 else ()
        width = (
            first.shape[1] * torch.Size(stride).numel()
            if type(stride) is tuple and stride
            else first.shape[-1:].numel()
        )
        return first.numel() // max(width, 1) * sum(weight.numel() for weight in weights)


class WorkMeter:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._is_on, self._world_size = False, 0
        self._seconds: Counter[str] = Counter()  # For "size", which shrinking spares, and for "length".
        self._parameters: dict[tuple[int, str], int] = {}
        self._parameter_count = 0
        self._is_shrunk = rank.job.shrink_model or rank.job.shape_only is not None
        self._has_called_a_module = False
        CALL_MODULE.subscribe(self._call_module)
        nn.modules.module.register_module_parameter_registration_hook(self._register)
        rank.part(Loaders).batch.subscribe(self._next_batch)
        rank.submitting.subscribe(lambda calls: self._add("length", _DISTRIBUTED_CALL))
        rank.steps.pass_counted.subscribe(self._count_pass)
        rank.steps.before_step.subscribe(self._count_step)

    def start(self, world_size: int) -> None:
        self._is_on, self._world_size = True, world_size

    def _stop(self) -> None:
        self._is_on = False
        CALL_MODULE.unsubscribe(self._call_module)

    def _overrun(self, cause: str) -> None:
        """It returns unless the job is to be fitted."""
        self._stop()
        self._rank.driver.overrun(cause, self._rank.steps.made)

    def _add(self, cause: str, seconds: float) -> None:
        if not self._is_on or not self._rank.may_vary:
            return
        self._seconds[cause] += seconds  # type: ignore[assignment]
        if self._seconds.total() * self._world_size > (self._rank.job.allowance or 0):
            # Arithmetic is worth sparing only where a step has much of it.
            is_heavy = self._seconds["size"] > max(self._seconds["length"], 0.05 * self._rank.steps.passes)
            self._overrun("size" if is_heavy else "length")

    def _register(self, module: nn.Module, name: str, parameter: Tensor | None) -> None:
        """Later ones are a wrapper's views of these."""
        if parameter is None or self._has_called_a_module or self._is_shrunk or not self._is_on:
            return
        count = 0 if nn.parameter.is_lazy(parameter) else parameter.numel()
        self._parameter_count += count - self._parameters.get((id(module), name), 0)
        self._parameters[id(module), name] = count
        if self._parameter_count * self._world_size > _PARAMETERS_OF_ALL_RANKS and self._rank.may_vary:
            self._overrun("size")

    def _call_module(self, call: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        self._has_called_a_module = True
        times = _WITH_GRADIENTS if torch.is_grad_enabled() else 1
        self._add("length", times * (_SHAPE_ONLY_MODULE_CALL if self._is_shrunk else _MODULE_CALL))
        if module._parameters and not self._is_shrunk:
            self._add("size", times * _MULTIPLY_AND_ADD * _multiplications(module, args))
        return call(module, *args, **kwargs)

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        batch = proceed(iterator, fetch)
        if self._is_on:
            elements = sum(leaf.numel() for leaf in leaves_of(batch) if isinstance(leaf, Tensor))
            each = _REPEATED_ELEMENT if self._rank.job.short_batches else _ELEMENT_OF_A_BATCH
            self._add("length", _BATCH + each * elements)
        return batch

    def _count_pass(self) -> None:
        if self._is_on and self._rank.driver.has_choices:
            self._stop()
        self._add("length", _PASS)

    def _count_step(self) -> None:
        self._add("size", _PARAMETER_IN_A_STEP * self._parameter_count)
