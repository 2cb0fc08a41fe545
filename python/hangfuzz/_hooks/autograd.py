"""Backward passes, optimizers and gradient scalers, which drive the rank's step counter."""

from __future__ import annotations

from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._base.events import Function
from .._rank import Rank
from .registry import Hook

BACKWARD = Hook("torch.autograd:_engine_run_backward", "counting steps")
NEW_OPTIMIZER = Hook("torch.optim:Optimizer.__init__", "counting steps")
SCALER_STEP = Hook("torch.amp:GradScaler.step", "counting the steps that a scaler skips")
SCALE_LOSS = (
    Hook("torch.amp:GradScaler.scale", "varying overflows"),
    Hook("torch.distributed.fsdp.sharded_grad_scaler:ShardedGradScaler.scale", "varying overflows"),
)


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def count_steps(rank: Rank) -> None:
    def ending_step(result: Any) -> Any:
        if rank.may_vary and not is_in_backward():
            rank.steps.note_end()
        return result

    def backward(proceed: Function, *args: Any, **kwargs: Any) -> Any:
        if rank.may_vary and not is_in_backward():
            rank.steps.note_gradients(accumulates=kwargs["accumulate_grad"])
        return ending_step(proceed(*args, **kwargs))

    def new_optimizer(proceed: Function, *args: Any, **kwargs: Any) -> None:
        rank.steps.note_optimizer()
        proceed(*args, **kwargs)

    def scaler_step(proceed: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        rank.steps.note_update(optimizer)  # Also if the scaler skips it.
        return ending_step(proceed(scaler, optimizer, *args, **kwargs))

    def optimizer_step(optimizer: Any, *unused: Any) -> None:
        rank.steps.note_update(optimizer)
        rank.optimizer_stepped.emit(optimizer)
        ending_step(None)

    BACKWARD.subscribe(backward)
    NEW_OPTIMIZER.subscribe(new_optimizer)
    SCALER_STEP.subscribe(scaler_step)
    register_optimizer_step_post_hook(optimizer_step)
