"""An fp16 overflow. It goes into the gradients, so that a reduction spreads it as it would a real one."""

from __future__ import annotations

import math
from typing import Any

from torch import Tensor

from .._base.batches import leaves_of
from .._base.events import Function
from .._hooks.autograd import SCALE_LOSS
from .._rank import Point, Rank

OVERFLOW = Point("amp.overflow", "amp", "rank {rank}'s gradients overflow at step {occurrence}")


class Overflows:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        for hook in SCALE_LOSS:
            hook.subscribe(self._scale)

    def _scale(self, proceed: Function, scaler: Any, outputs: Any) -> Any:
        scaled = proceed(scaler, outputs)
        losses = [loss for loss in leaves_of(scaled) if isinstance(loss, Tensor) and loss.requires_grad]
        if scaler.is_enabled() and losses and self._rank.happens(OVERFLOW):
            for loss in losses:
                loss.register_hook(lambda gradient: gradient * math.inf)
        return scaled
