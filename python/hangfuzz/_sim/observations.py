"""What a rank reports as it ends, so that a run which finishes can still be found wrong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import _gpu
from .._script.patching import Function, wrap
from .._vary import timing
from .._vary.contents import digest_of
from . import engine, sites
from .operations import Call, on_submit

_MOST_OPTIMIZERS = 4
_STEPS_PER_LINE = 4
_MOST_VALUES = 1 << 14  # For each line and step.

# By optimizer: the line of its first step, and its parameters.
_trained: dict[int, tuple[int, Any]] = {}
_loaded_since_step = False
_before_last_step: dict[str, tuple[int, int]] = {}
# By op and site, then by step: the values that it gave to reductions.
_contributions: dict[tuple[str, int], dict[int, list[torch.Tensor]]] = {}


def watch_contributions() -> None:
    on_submit.append(_note_contribution)


def _note_contribution(calls: Sequence[Call]) -> None:
    call = calls[0]
    if call.reduction == "none" or any(map(_gpu.is_pending, call.inputs)) or call.inputs[0].is_complex():
        return
    by_step = _contributions.setdefault((call.op, engine.here()), {})
    if timing.steps in by_step or len(by_step) < _STEPS_PER_LINE:
        values = by_step.setdefault(timing.steps, [])
        if sum(map(len, values)) < _MOST_VALUES:
            # Of a long tensor a few values stand for the rest.
            values.append(call.inputs[0].detach().flatten()[: _MOST_VALUES // 64].double().clone())


def _report_contributions() -> None:
    for (op, site), by_step in _contributions.items():
        for values in map(torch.cat, by_step.values()):
            engine.tell("contribution", op, site, digest_of([values]), digest_of([values.sort().values]))


def _after_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    global _loaded_since_step
    _loaded_since_step = False
    if id(optimizer) not in _trained and len(_trained) < _MOST_OPTIMIZERS and engine.on_main_thread_of_rank():
        line = sites.describe_stack()._replace(origin="", frames="")  # No library call is to blame.
        _trained[id(optimizer)] = engine.number_of(line), optimizer


def _load_state_dict(original: Function, *args: Any, **kwargs: Any) -> Any:
    global _loaded_since_step
    _loaded_since_step = True
    return original(*args, **kwargs)


def install() -> None:
    register_optimizer_step_post_hook(_after_step)
    wrap(torch.nn.Module, "load_state_dict", _load_state_dict)


def _replicas() -> dict[str, tuple[int, int]]:
    """By name: a digest of each optimizer's parameters, and its line."""
    if _loaded_since_step:
        return {}  # Ranks may rightly end on different checkpoints, such as the best one on rank 0.
    replicas = {}
    for number, (site, optimizer) in enumerate(_trained.values(), 1):
        name = "the model" if number == 1 else f"the model of optimizer {number}"
        with _gpu.suspended():
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            if not any(map(_gpu.is_pending, parameters)):
                replicas[name] = digest_of(parameters), site
    return replicas


def report() -> None:
    with _gpu.suspended():
        _report_contributions()
    for name, (digest, site) in _replicas().items():
        engine.tell("replica", name, digest, site)


def remember_replicas() -> None:
    _before_last_step.update(_replicas())


def report_at_cut() -> None:
    """Replicas must be equal after both of the last two steps, which those of local SGD are not."""
    with _gpu.suspended():
        _report_contributions()
    for name, (digest, site) in _replicas().items():
        if name in _before_last_step:
            both = digest ^ _before_last_step[name][0] >> 1
            engine.tell("replica", f"{name} (as --steps stops the job)", both, site)
