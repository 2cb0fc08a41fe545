"""DeepSpeed's optimizer kernels, which it would compile on first use, on torch's operators.

Its own optimizer classes call them, so their state, and what ZeRO and checkpoints do with it, are the real
ones. The parameters are in the order of its C++.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .._base.events import Function, returning
from . import unsupported
from .patching import intercept

_BUILDER = "deepspeed.ops.op_builder.builder"


@contextmanager
def _in_float32(*tensors: Tensor) -> Iterator[list[Tensor]]:
    with torch.no_grad():
        wide = [tensor.float() for tensor in tensors]
        yield wide
        for tensor, result in zip(tensors, wide, strict=True):
            if result is not tensor:
                tensor.copy_(result)


def _average(mean: Tensor, square: Tensor, gradient: Tensor, beta1: float, beta2: float) -> None:
    mean.lerp_(gradient, 1 - beta1)
    square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)


def _adam(
    tensors: Sequence[Tensor],
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    is_decoupled: bool,
    corrects_bias: bool,
    decay: float,
) -> None:
    first, second = (1 - beta**step if corrects_bias else 1 for beta in (beta1, beta2))
    with _in_float32(*tensors[1:]) as (weight, mean, square):
        gradient = tensors[0].float()
        if is_decoupled:
            weight.mul_(1 - lr * decay)
        else:
            gradient = gradient.add(weight, alpha=decay)
        _average(mean, square, gradient, beta1, beta2)
        weight.addcdiv_(mean, (square / second).sqrt_().add_(eps), value=-lr / first)


def _lion(tensors: Sequence[Tensor], lr: float, beta1: float, beta2: float, step: int, decay: float) -> None:
    with _in_float32(*tensors[1:]) as (weight, mean):
        gradient = tensors[0].float()
        weight.mul_(1 - lr * decay).add_(mean.lerp(gradient, 1 - beta1).sign_(), alpha=-lr)
        mean.lerp_(gradient, 1 - beta2)


def _lamb(
    parameter: Tensor,
    copy: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    gradient: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    max_trust: float,
    min_trust: float,
    eps: float,
    scale: float,
    step: int,
    adds_eps_after_root: bool,
    corrects_bias: bool,
    decay: float,
) -> Tensor:
    rate = lr * math.sqrt(1 - beta2**step) / (1 - beta1**step) if corrects_bias else lr
    with _in_float32(parameter, exp_avg, exp_avg_sq) as (weight, mean, square):
        _average(mean, square, gradient.float() / scale, beta1, beta2)
        update = (
            mean / (square.sqrt() + eps if adds_eps_after_root else (square + eps).sqrt()) + decay * weight
        )
        size, change = weight.norm(), update.norm()
        trust = torch.where(size * change == 0, 1.0, (size / change).clamp(min_trust, max_trust))
        weight.sub_(update * (rate * trust))
        if copy.numel():
            copy.copy_(weight)
    return trust.reshape(1)


def _on_each(update: Function) -> Function:
    def on_lists(chunk_size: int, flag: Tensor, lists: Sequence[Sequence[Tensor]], *settings: Any) -> None:
        for tensors in zip(*lists, strict=True):
            update(tensors, *settings)

    return on_lists


class _OffloadedAdam:
    """It needs no GPU, but each run would have to compile it."""

    def __init__(self) -> None:
        self._is_decoupled: dict[int, bool] = {}

    def create_adam(self, optimizer: int, *settings: Any) -> None:
        self._is_decoupled[optimizer] = settings[5]

    def destroy_adam(self, optimizer: int) -> None:
        self._is_decoupled.pop(optimizer, None)

    def adam_update(self, optimizer: int, step: int, *arguments: Any) -> None:
        lr, beta1, beta2, eps, decay, corrects_bias, weight, gradient, mean, square = arguments
        settings = lr, beta1, beta2, eps, step, self._is_decoupled[optimizer], corrects_bias, decay
        _adam((gradient, weight, mean, square), *settings)

    def adam_copy_supported(self) -> bool:
        return False

    adam_grad_scale_supported = adam_copy_supported

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_"):
            raise AttributeError(name)
        return unsupported.refusing(f"DeepSpeed's kernel {name}")


def _offloaded_lion(optimizer: int, step: int, *arguments: Any) -> None:
    lr, beta1, beta2, decay, weight, gradient, mean = arguments
    _lion((gradient, weight, mean), lr, beta1, beta2, step, decay)


def install() -> None:
    nothing = returning(None)
    extensions = {
        "fused_adam": SimpleNamespace(multi_tensor_adam=_on_each(_adam)),
        "fused_lamb": SimpleNamespace(lamb=_lamb),
        "fused_lion": SimpleNamespace(multi_tensor_lion=_on_each(_lion)),
        "cpu_adam": _OffloadedAdam(),
        "cpu_lion": SimpleNamespace(create_lion=nothing, destroy_lion=nothing, lion_update=_offloaded_lion),
    }

    def load(proceed: Function, builder: Any, *args: Any, **kwargs: Any) -> Any:
        if builder.name in extensions:
            return extensions[builder.name]
        if any(source.endswith(".cu") for source in builder.sources()):
            raise RuntimeError(f"the CUDA extension {builder.name} is not simulated")
        return proceed(builder, *args, **kwargs)

    intercept(f"{_BUILDER}:OpBuilder.load", load, lazy=True)
    # Seeing a GPU, it expects nvcc.
    release = tuple(map(int, str(torch.version.cuda).split(".")[:2]))
    intercept(f"{_BUILDER}:installed_cuda_version", returning(release), lazy=True, optional=True)
