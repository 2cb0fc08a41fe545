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

from .._script.ownership import users_frames
from .._size.storages import is_plain
from .._size.values import amplify
from . import handlers, loaders, points, shuffles, timing
from .contents import fingerprint
from .points import Point

NOT_FINITE = Point("loss.nan", "nan", "rank {rank}'s loss is not finite at step {occurrence}")
OUT_OF_MEMORY = Point("forward.oom", "oom", "rank {rank} runs out of memory at step {occurrence}")
HARD_BATCH = Point("loss.spike", "value", "rank {rank}'s batch gives a much higher loss at step {occurrence}")
WORSE = Point("eval.worse", "eval", "rank {rank}'s own data scores worse from evaluation {occurrence} on")

_SPIKE = 30.0
_WORSENING = 10.0

Effect = Callable[[Tensor], Tensor]

passes = 0
_inside = False
_effect: Effect | None = None  # Waits for the first layer to return.
_last_norm: nn.Module | None = None  # It would scale the noise away, so the noise is added after it again.
_noise_again: tuple[float, int] | None = None  # The strength, and the rank's calls when it was first added.
_evaluation: object = None  # What identifies the evaluation in progress.
_evaluation_effect: Effect | None = None
_worsened: dict[object, int] = {}  # By the user's stack: how many of its evaluations have been.


def _add_noise(strength: float, activations: Tensor) -> Tensor:
    global _noise_again
    _noise_again = strength, points.chooser.calls
    values = activations.detach().float()
    # The sine draws on no generator, so the script's own random numbers stay as they were.
    noisy = activations + (strength * values * torch.sin(values * 1e4)).to(activations.dtype)
    amplify(noisy, strength)
    return noisy


def _run_out_of_memory(activations: Tensor) -> NoReturn:
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB (injected by hangfuzz)")


def _training_effect(contents: Callable[[], str]) -> Effect | None:
    # Every point is visited, so that a choice at one does not shift the count of another.
    not_finite, hard = points.happens(NOT_FINITE, contents), points.happens(HARD_BATCH, contents)
    if not_finite:
        return lambda activations: activations + math.nan
    return functools.partial(_add_noise, _SPIKE) if hard else None


def _effect_in_evaluation(contents: Callable[[], str]) -> Effect | None:
    """One choice covers all the batches of an evaluation, and later ones from the same lines."""
    global _evaluation, _evaluation_effect
    stack = tuple((frame.f_code.co_filename, frame.f_lineno) for frame in users_frames())
    evaluation = stack, timing.steps, loaders.passes
    if evaluation != _evaluation:
        _evaluation = evaluation
        worse = points.happens(shuffles.apart(WORSE), contents) or _worsened.get(stack)
        _worsened[stack] = _worsened.get(stack, 0) + 1 if worse else 0
        _evaluation_effect = (
            functools.partial(_add_noise, _WORSENING * _worsened[stack]) if _worsened[stack] else None
        )
    return _evaluation_effect


def _apply_effect(output: Any) -> Any:
    global _effect
    first = output[0] if type(output) is tuple and output else output
    if (
        _effect is None
        or not isinstance(first, Tensor)
        or not first.is_floating_point()
        or not is_plain(first)
    ):
        return output
    effect, _effect = _effect, None
    return effect(first) if first is output else (effect(first), *output[1:])


def _after_last_norm() -> None:
    global _effect
    # After a collective the ranks may hold equal values, which must stay so.
    if _noise_again is not None and _noise_again[1] == points.chooser.calls:
        _effect = functools.partial(_add_noise, _noise_again[0])


def _call_model(call: Callable[..., Any], model: nn.Module, args: Any, kwargs: Any) -> Any:
    global passes, _inside, _effect, _last_norm, _noise_again
    passes += 1
    contents = fingerprint((args, kwargs))
    # A wrapper may be left in eval mode round a model that trains, as Lightning leaves DDP.
    if torch.is_grad_enabled() and any(module.training for module in model.modules()):
        _effect = _training_effect(contents)
        if loaders.passes == 0:
            args, kwargs = loaders.maybe_uniform((args, kwargs), contents)
    else:
        _effect = _effect_in_evaluation(contents)
    if handlers.would_survive(torch.OutOfMemoryError) and points.happens(OUT_OF_MEMORY):
        _effect = _run_out_of_memory
    if _effect is not None:
        _last_norm = next(
            (part for part in reversed([*model.modules()]) if "Norm" in type(part).__name__), None
        )
    _inside = True
    try:
        return _apply_effect(call(model, *args, **kwargs))
    finally:
        _inside, _effect, _last_norm, _noise_again = False, None, None, None


def install() -> None:
    call = nn.Module.__call__

    @functools.wraps(call)
    def call_module(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if _inside:
            output = call(module, *args, **kwargs)
            if module is _last_norm:
                _after_last_norm()
            return output if _effect is None else _apply_effect(output)
        recomputing = torch._C._current_graph_task_id() != -1
        if recomputing or not points.is_active() or next(module.parameters(), None) is None:
            return call(module, *args, **kwargs)
        return _call_model(call, module, args, kwargs)

    nn.Module.__call__ = call_module  # type: ignore[method-assign]
