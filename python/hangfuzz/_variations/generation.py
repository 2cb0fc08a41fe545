"""Text generation that ends early on one rank, since its model gives the end token sooner."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .._base.events import Function
from .._hooks.libraries import GENERATE
from .._rank import Point, Rank
from .._shrink.digests import fingerprint

ENDS_EARLY = Point(
    "generation.end",
    "batch",
    "in generation {occurrence}, rank {rank}'s model gives the end token as its token number {value}",
    "the model can end all of a batch's texts there",
)
_LATEST = 2
_CERTAIN = 1e4  # Added to a score, so that a token which the script forbids stays forbidden.


class _EndsAt:
    """A logits processor."""

    def __init__(self, number: int, token: int) -> None:
        self._left, self._token = number, token

    def __call__(self, tokens: Tensor, scores: Tensor) -> Tensor:
        self._left -= 1
        if self._left <= 0:
            scores = scores.clone()
            scores[:, self._token] += _CERTAIN
        return scores


class Generation:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        GENERATE.subscribe(self._generate)

    def _generate(self, proceed: Function, model: Any, /, *args: Any, **options: Any) -> Any:
        configs = options.get("generation_config"), model.generation_config
        ends = [options.get("eos_token_id"), *(getattr(config, "eos_token_id", None) for config in configs)]
        end = next((end for end in ends if end is not None), None)
        if end is not None and len(args) < 2:
            tensors = [value for value in (*args, *options.values()) if isinstance(value, Tensor)]
            if number := self._rank.choose(ENDS_EARLY, 0, 0, _LATEST, fingerprint(tensors)):
                ending = _EndsAt(number, int(end[0] if isinstance(end, (list, tuple)) else end))
                options["logits_processor"] = [*(options.get("logits_processor") or ()), ending]
        return proceed(model, *args, **options)
