"""What a rank's data can do to its model's forward pass.

Each variation enters at the first layer, before anything that the model or the script reduces.
Ranks that pass the same inputs, as those of a tensor-parallel group do, get the same variation.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from .._base.batches import is_plain
from .._base.events import Function
from .._base.failures import injected
from .._base.ownership import users_frames
from .._hooks.autograd import is_in_backward
from .._hooks.loaders import Loaders
from .._hooks.models import CALL_MODULE
from .._rank import Contents, Point, Rank
from .._shrink.digests import fingerprint
from .._shrink.values import amplify
from .._source.try_blocks import point_if_handled, point_if_survived
from .batches import Batches
from .shuffles import Shuffles

NOT_FINITE = Point("loss.nan", "nan", "rank {rank}'s loss is not finite at step {occurrence}")
OUT_OF_MEMORY = Point("forward.oom", "oom", "rank {rank} runs out of memory at step {occurrence}")
FATAL_OUT_OF_MEMORY = Point("forward.fatal_oom", "oom", OUT_OF_MEMORY.story)
HARD_BATCH = Point("loss.spike", "value", "rank {rank}'s batch gives a much higher loss at step {occurrence}")
WORSE = Point("eval.worse", "eval", "rank {rank}'s own data scores worse from evaluation {occurrence} on")

_SPIKE = 30.0
_WORSENING = 10.0

Effect = Callable[[Tensor], Tensor]


def _run_out_of_memory(activations: Tensor) -> NoReturn:
    raise injected(
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB (injected by hangfuzz)")
    )


class Forwards:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._loaders = rank, rank.part(Loaders)
        self._batches, self._shuffles = rank.part(Batches), rank.part(Shuffles)
        self.passes = 0
        self._inside = False
        self._effect: Effect | None = None  # Waits for the first layer to return.
        self._last_norm: nn.Module | None = None  # It would scale the noise away, so that is added again.
        self._noise_again: tuple[float, int] | None = None  # Its strength, and the calls made before it.
        self._evaluation: object = None  # What identifies the evaluation in progress.
        self._evaluation_effect: Effect | None = None
        self._worsened: dict[object, int] = {}  # By the user's stack: how many of its evaluations have been.
        CALL_MODULE.subscribe(self._call_module)

    def _call_module(self, call: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if self._inside:
            output = call(module, *args, **kwargs)
            if module is self._last_norm:
                self._after_last_norm()
            return output if self._effect is None else self._apply_effect(output)
        if is_in_backward() or not self._rank.may_vary or next(module.parameters(), None) is None:
            return call(module, *args, **kwargs)
        return self._call_model(call, module, args, kwargs)

    def _add_noise(self, strength: float, activations: Tensor) -> Tensor:
        self._noise_again = strength, self._rank.driver.calls
        values = activations.detach().float()
        # The sine draws on no generator, so the script's own random numbers stay as they were.
        noisy = activations + (strength * values * torch.sin(values * 1e4)).to(activations.dtype)
        amplify(noisy, strength)
        return noisy

    def _training_effect(self, contents: Contents) -> Effect | None:
        # Every point is visited, so that a choice at one does not shift the count of another.
        not_finite, hard = self._rank.happens(NOT_FINITE, contents), self._rank.happens(HARD_BATCH, contents)
        if not_finite:
            return lambda activations: activations + math.nan
        return functools.partial(self._add_noise, _SPIKE) if hard else None

    def _effect_in_evaluation(self, contents: Contents) -> Effect | None:
        """One choice covers all the batches of an evaluation, and later ones from the same lines."""
        stack = tuple((frame.f_code.co_filename, frame.f_lineno) for frame in users_frames())
        evaluation = stack, self._rank.steps.passes, self._loaders.passes
        if evaluation != self._evaluation:
            self._evaluation = evaluation
            worse = self._rank.happens(self._shuffles.apart(WORSE), contents) or self._worsened.get(stack)
            self._worsened[stack] = self._worsened.get(stack, 0) + 1 if worse else 0
            self._evaluation_effect = (
                functools.partial(self._add_noise, _WORSENING * self._worsened[stack])
                if self._worsened[stack]
                else None
            )
        return self._evaluation_effect

    def _apply_effect(self, output: Any) -> Any:
        first = output[0] if type(output) is tuple and output else output
        if (
            self._effect is None
            or not isinstance(first, Tensor)
            or not first.is_floating_point()
            or not is_plain(first)
        ):
            return output
        effect, self._effect = self._effect, None
        return effect(first) if first is output else (effect(first), *output[1:])

    def _after_last_norm(self) -> None:
        # After a collective the ranks may hold equal values, which must stay so.
        if self._noise_again is not None and self._noise_again[1] == self._rank.driver.calls:
            self._effect = functools.partial(self._add_noise, self._noise_again[0])

    def _call_model(self, call: Function, model: nn.Module, args: Any, kwargs: Any) -> Any:
        self.passes += 1
        contents = fingerprint((args, kwargs))
        # A wrapper may be left in eval mode round a model that trains, as Lightning leaves DDP.
        if torch.is_grad_enabled() and any(module.training for module in model.modules()):
            self._effect = self._training_effect(contents)
            if self._loaders.passes == 0:
                args, kwargs = self._batches.maybe_uniform((args, kwargs), contents)
        else:
            self._effect = self._effect_in_evaluation(contents)
        point = point_if_survived(OUT_OF_MEMORY, torch.OutOfMemoryError)
        point = point or point_if_handled(FATAL_OUT_OF_MEMORY, torch.OutOfMemoryError)
        if point and self._rank.happens(point):
            self._effect = _run_out_of_memory
        if self._effect is not None:
            self._last_norm = next(
                (part for part in reversed([*model.modules()]) if "Norm" in type(part).__name__), None
            )
        self._inside = True
        try:
            return self._apply_effect(call(model, *args, **kwargs))
        finally:
            self._inside, self._effect, self._last_norm, self._noise_again = False, None, None, None
