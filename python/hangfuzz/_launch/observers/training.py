"""Whether a rank set out to train, and ever ran its model. script/training.hpp is the other end."""

from __future__ import annotations

import functools
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from ..._base.events import Function
from ..._hooks import autograd, distributed, models
from ..._hooks.registry import calling_frame
from ..._rank import Rank, wire
from ..._rank.status_page import at_users_line
from ..._variations import Forwards
from .swallowed_errors import SwallowedErrors

_MODEL = "a distributed model"


class Training:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._errors = rank, rank.part(SwallowedErrors)
        self._built = ""
        self._has_run = False
        for hook in distributed.DISTRIBUTE_MODEL:
            hook.subscribe(functools.partial(self._build, _MODEL))
        register_module_parameter_registration_hook(self._register_parameter)
        autograd.NEW_OPTIMIZER.subscribe(functools.partial(self._build, "an optimizer"))
        autograd.BACKWARD.subscribe(self._backward)
        rank.optimizer_stepped.subscribe(self._step)
        rank.started.subscribe(self._start)

    def _start(self, number: int) -> None:
        self._has_run = False  # What a library or a launcher did before the rank began does not count.
        models.LOOK_UP_ATTRIBUTE.subscribe(self._look_up)

    def _build(self, what: str, proceed: Function, /, *args: Any, **kwargs: Any) -> None:
        if self._rank.engine.is_rank:
            self._built = self._built or what + at_users_line()
        proceed(*args, **kwargs)

    def _register_parameter(self, module: nn.Module, name: str, parameter: object) -> None:
        if (
            not self._built and self._rank.engine.is_rank and hasattr(type(parameter), "device_mesh")
        ):  # A DTensor.
            self._built = _MODEL + at_users_line()

    def _backward(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._has_run = True
        return proceed(*args, **kwargs)

    def _step(self, optimizer: Any) -> None:
        """A script may work out its gradients by hand."""
        parameters = (part for group in optimizer.param_groups for part in group["params"])
        self._has_run = self._has_run or any(part.grad is not None for part in parameters)

    def _look_up(self, proceed: Function, module: nn.Module, name: str) -> Any:
        """`model.forward(x)` passes no hook, but it looks up the module's parameters."""
        forward, caller = getattr(getattr(type(module), "forward", None), "__code__", None), calling_frame()
        self._has_run |= bool(caller and caller.f_code is forward) and name in vars(module).get(
            "_parameters", ()
        )
        if self._has_run:  # It would slow each step.
            models.LOOK_UP_ATTRIBUTE.unsubscribe(self._look_up)
        return proceed(module, name)

    def report(self) -> None:
        if self._has_run or self._rank.part(Forwards).passes:
            wire.trained()
        else:
            wire.untrained(self._built, *self._errors.tracebacks)
