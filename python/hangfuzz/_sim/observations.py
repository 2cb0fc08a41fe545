"""What a rank reports as it ends, so that a run which finishes can still be found wrong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import _gpu
from .._script.patching import Function, wrap
from .._vary import steps, timing
from .._vary.contents import digest_of
from . import engine, sites
from .drift import Drift
from .operations import Call, on_submit

_MOST_OPTIMIZERS = 4
_STEPS_PER_LINE = 4
_MOST_VALUES = 1 << 14  # For each line and step.

# By optimizer: the line of its first step, and its parameters.
_trained: dict[int, tuple[int, Any]] = {}
_loaded_since_step = False
_drift = Drift()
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


def _parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _before_step() -> None:
    _drift.begin_step({key: _parameters_of(optimizer) for key, (_, optimizer) in _trained.items()})


def install() -> None:
    register_optimizer_step_post_hook(_after_step)
    wrap(torch.nn.Module, "load_state_dict", _load_state_dict)
    steps.before_each.append(_before_step)
    on_submit.append(_drift.note_calls)


def _report_replicas(when: str) -> None:
    if _loaded_since_step:
        return  # Ranks may rightly end on different checkpoints, such as the best one on rank 0.
    for number, (key, (site, optimizer)) in enumerate(_trained.items(), 1):
        name = "the model" if number == 1 else f"the model of optimizer {number}"
        parameters = _parameters_of(optimizer)
        if not any(map(_gpu.is_pending, parameters)):
            digest = digest_of(parameters)
            engine.tell("replica", name + when, digest, site, _drift.history[key], _drift.last_calls())


def report(when: str = "") -> None:
    with _gpu.suspended():
        _report_contributions()
        _report_replicas(when)


def report_at_cut() -> None:
    report(" (as --steps stops the job)")
