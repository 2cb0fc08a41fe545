"""An fp16 overflow. It goes into the gradients, so that a reduction spreads it as it would a real one."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .._script.patching import Function, wrap
from . import points
from .contents import leaves_of
from .points import Point

OVERFLOW = Point("amp.overflow", "amp", "rank {rank}'s gradients overflow at step {occurrence}")


def _scale(original: Function, scaler: Any, outputs: Any) -> Any:
    scaled = original(scaler, outputs)
    losses = [loss for loss in leaves_of(scaled) if isinstance(loss, Tensor) and loss.requires_grad]
    if scaler.is_enabled() and losses and points.happens(OVERFLOW):
        for loss in losses:
            loss.register_hook(lambda gradient: gradient * math.inf)
    return scaled


def install() -> None:
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    for scaler in (torch.amp.GradScaler, ShardedGradScaler):
        if "scale" in vars(scaler):
            wrap(scaler, "scale", _scale)
