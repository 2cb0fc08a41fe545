"""Whether a rank set out to train, and ever ran its model. python/training.hpp is the other end."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

from .._script.importing import after_import
from .._script.patching import Function, wrap
from .._vary import forwards
from . import engine, swallowed
from .status_page import at_users_line

_MODEL = "a distributed model"
# By module, the class of which each way to distribute a model makes one.
_DISTRIBUTORS = {
    "torch.nn.parallel.distributed": "DistributedDataParallel",
    "torch.distributed.fsdp.fully_sharded_data_parallel": "FullyShardedDataParallel",
    "torch.distributed._composable_state": "_State",  # `fully_shard` and `replicate`.
    "torch.distributed.pipelining.stage": "_PipelineStageBase",
}


class _Training:
    def __init__(self) -> None:
        self.built = ""
        self.has_run = False

    def build(self, what: str, original: Function, /, *args: Any, **kwargs: Any) -> None:
        if engine.is_rank():
            self.built = self.built or what + at_users_line()
        original(*args, **kwargs)

    def register_parameter(self, module: nn.Module, name: str, parameter: object) -> None:
        if not self.built and engine.is_rank() and hasattr(type(parameter), "device_mesh"):  # A DTensor.
            self.built = _MODEL + at_users_line()

    def backward(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        self.has_run = True
        return original(*args, **kwargs)

    def step(self, optimizer: Any, *unused: Any) -> None:
        """A script may work out its gradients by hand."""
        parameters = (part for group in optimizer.param_groups for part in group["params"])
        self.has_run = self.has_run or any(part.grad is not None for part in parameters)

    def watch_direct_forwards(self) -> None:
        """`model.forward(x)` passes no hook, but it looks up the module's parameters."""
        look_up = nn.Module.__getattr__

        def watched(module: nn.Module, name: str) -> Any:
            forward = getattr(getattr(type(module), "forward", None), "__code__", None)
            if sys._getframe(1).f_code is forward and name in vars(module).get("_parameters", ()):
                self.has_run = True
            if self.has_run and nn.Module.__getattr__ is watched:  # It would slow each step.
                nn.Module.__getattr__ = look_up  # type: ignore[method-assign]
            return look_up(module, name)

        nn.Module.__getattr__ = watched  # type: ignore[assignment, method-assign]


_training = _Training()


def _watch_distributor(name: str, module: Any) -> None:
    wrap(getattr(module, name), "__init__", functools.partial(_training.build, _MODEL))


def install() -> None:
    for module, name in _DISTRIBUTORS.items():
        after_import(module, functools.partial(_watch_distributor, name))
    register_module_parameter_registration_hook(_training.register_parameter)
    wrap(torch.optim.Optimizer, "__init__", functools.partial(_training.build, "an optimizer"))
    wrap(torch.autograd, "_engine_run_backward", _training.backward)
    register_optimizer_step_post_hook(_training.step)


def start() -> None:
    """What a library or a launcher did before the rank began does not count."""
    _training.has_run = False
    _training.watch_direct_forwards()


def report() -> None:
    if _training.has_run or forwards.passes:
        engine.tell("trained")
    else:
        engine.tell("untrained", _training.built, *swallowed.tracebacks)
