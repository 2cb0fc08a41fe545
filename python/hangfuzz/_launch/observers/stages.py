"""Tells the progress line which part of the job the first rank is in."""

from __future__ import annotations

from typing import Any

import torch

from ..._base import stage
from ..._base.events import Function
from ..._hooks.loaders import Fetch, Loaders
from ..._rank import Rank


class Stages:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        stage.show("setting up")
        rank.steps.before_step.subscribe(lambda: stage.show(f"training, step {rank.steps.made + 1}"))
        rank.part(Loaders).batch.subscribe(self._next_batch)
        rank.ending.subscribe(lambda: stage.show("ending"))

    def _next_batch(self, proceed: Function, iterator: Any, fetch: Fetch) -> Any:
        made = self._rank.steps.made
        stage.show(f"loading a batch, after step {made}" if made else "loading a batch")
        batch = proceed(iterator, fetch)
        stage.show(
            f"training, step {made + 1}" if torch.is_grad_enabled() else f"evaluating, after step {made}"
        )
        return batch
