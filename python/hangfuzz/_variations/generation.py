"""Text generation that is short or long on one rank, since its model gives the end token soon or never."""

from __future__ import annotations

from typing import Any

import torch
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
NEVER_ENDS = Point(
    "generation.no_end",
    "batch",
    "in generation {occurrence}, rank {rank}'s model gives no end token, so each text runs to its limit",
    "all of a batch's texts can be that long",
)
_LATEST = 2
_CERTAIN = 1e4  # Added to a score, so that a token which the script forbids stays forbidden.


class _Bias:
    """A logits processor that adds to some tokens' scores, from the token of this number on."""

    def __init__(self, tokens: list[int], bias: float, number: int = 1) -> None:
        self._tokens, self._bias, self._left = tokens, bias, number

    def __call__(self, tokens: Tensor, scores: Tensor) -> Tensor:
        self._left -= 1
        if self._left <= 0:
            scores = scores.clone()
            for token in self._tokens:
                scores[:, token : token + 1] += self._bias  # A small vocabulary may not have it.
        return scores


class Generation:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        GENERATE.subscribe(self._generate)

    def _generate(self, proceed: Function, model: Any, /, *args: Any, **options: Any) -> Any:
        configs = options.get("generation_config"), model.generation_config
        given = [options.get("eos_token_id"), *(getattr(config, "eos_token_id", None) for config in configs)]
        end = next((end for end in given if end is not None), None)
        if end is not None and len(args) < 2:
            contents = fingerprint(
                [value for value in (*args, *options.values()) if isinstance(value, Tensor)]
            )
            number = self._rank.choose(ENDS_EARLY, 0, 0, _LATEST, contents)
            if self._rank.happens(NEVER_ENDS, contents) or number:
                ends = torch.as_tensor(end).flatten().tolist()
                bias = _Bias(ends[:1], _CERTAIN, number) if number else _Bias(ends, -_CERTAIN)
                options["logits_processor"] = [*(options.get("logits_processor") or ()), bias]
        return proceed(model, *args, **options)
