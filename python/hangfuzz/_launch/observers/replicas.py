"""The parameters that a rank ends with, so that a run which finishes can still be found to have diverged."""

from __future__ import annotations

from typing import Any

import torch

from ... import _cuda
from ..._base.events import Function
from ..._hooks.models import LOAD_STATE_DICT
from ..._rank import Rank, wire
from ..._shrink.digests import digest_of
from .drift import Drift

_MAX_OPTIMIZERS = 4


def _parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Replicas:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._drift = rank, Drift()
        self._trained: dict[
            int, tuple[int, Any]
        ] = {}  # By optimizer: the line of its first step, and itself.
        self._loaded_since_step = False
        LOAD_STATE_DICT.subscribe(self._load_state_dict)
        rank.optimizer_stepped.subscribe(self._after_step)
        rank.steps.before_step.subscribe(self._before_step)
        rank.submitting.subscribe(self._drift.note_calls)

    def _after_step(self, optimizer: Any) -> None:
        self._loaded_since_step = False
        if (
            id(optimizer) not in self._trained
            and len(self._trained) < _MAX_OPTIMIZERS
            and self._rank.engine.on_main_thread_of_rank
        ):
            line = self._rank.sites.describe_stack()._replace(
                origin="", frames=""
            )  # No library call is to blame.
            self._trained[id(optimizer)] = wire.number_of(line), optimizer

    def _load_state_dict(self, proceed: Function, *args: Any, **kwargs: Any) -> Any:
        self._loaded_since_step = True
        return proceed(*args, **kwargs)

    def _before_step(self) -> None:
        self._drift.begin_step(
            {key: _parameters_of(optimizer) for key, (_, optimizer) in self._trained.items()}
        )

    @property
    def latest_digest(self) -> int:
        return self._drift.latest

    def report(self, when: str) -> None:
        """Call it with the GPUs suspended."""
        if self._loaded_since_step:
            return  # Ranks may rightly end on different checkpoints, such as the best one on rank 0.
        for number, (key, (site, optimizer)) in enumerate(self._trained.items(), 1):
            name = "the model" if number == 1 else f"the model of optimizer {number}"
            parameters = _parameters_of(optimizer)
            if not any(map(_cuda.is_pending, parameters)):
                digest = digest_of(parameters)
                wire.replica(name + when, digest, site, self._drift.history[key], self._drift.last_calls())
