"""Host versions of kernels that torch has only for GPUs, such as SyncBatchNorm's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._base.events import Function
from . import attention_kernels
from .patching import supply

_LIBRARY = torch.library.Library("aten", "IMPL")  # The kernels are registered while it lives.


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(1, -1, *[1] * (like.dim() - 2))


def _other_dims(tensor: Tensor) -> list[int]:
    return [0, *range(2, tensor.dim())]


def batch_norm_stats(batch: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(batch), _other_dims(batch), correction=0)
    return mean, (variance + eps).rsqrt()


def batch_norm_gather_stats_with_counts(
    batch: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    counts = _wide(counts).reshape(-1, 1)
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    variances = (invstds.pow(-2) - eps).clamp_min(0)
    squares = ((variances + (means - mean).square()) * counts).sum(0)
    if running_mean is not None:
        running_mean.lerp_(mean.to(running_mean.dtype), momentum)
    if running_var is not None:
        running_var.lerp_((squares / (total - 1)).to(running_var.dtype), momentum)
    return mean, (squares / total + eps).rsqrt()


def batch_norm_elemt(
    batch: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, eps: float
) -> Tensor:
    scale = invstd if weight is None else invstd * weight
    result = (_wide(batch) - _per_channel(mean, batch)) * _per_channel(scale, batch)
    return (result if bias is None else result + _per_channel(bias, batch)).to(batch.dtype)


def batch_norm_backward_reduce(
    gradient: Tensor, batch: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *needed: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    dims = _other_dims(batch)
    sum_dy = _wide(gradient).sum(dims)
    sum_dy_xmu = (_wide(gradient) * (batch - _per_channel(mean, batch))).sum(dims)
    dtype = sum_dy.dtype if weight is None else weight.dtype
    return sum_dy, sum_dy_xmu, (sum_dy_xmu * invstd).to(dtype), sum_dy.to(dtype, copy=True)


def batch_norm_backward_elemt(
    gradient: Tensor,
    batch: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _per_channel(invstd.square() * sum_dy_xmu / total, batch)
    centred = gradient - _per_channel(sum_dy / total, batch)
    result = centred - (batch - _per_channel(mean, batch)) * slope
    scale = invstd if weight is None else invstd * weight
    return (result * _per_channel(scale, batch)).to(batch.dtype)


def _widening(product: Function) -> Function:
    """A matrix product with an `out_dtype`."""

    def kernel(*args: Any, out: Tensor | None = None, **factors: Any) -> Any:
        *tensors, dtype = args
        result = product(*(tensor.float() for tensor in tensors), **factors)
        return result.to(dtype) if out is None else out.resize_(result.shape).copy_(result)

    return kernel


def _register(name: str, kernel: Function, for_shapes_too: bool = False) -> None:
    """Unless this release of torch lacks the operator, or has a kernel of its own."""

    def run_alone(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
            return kernel(*args, **kwargs)

    packet, _, overload = name.partition(".")
    if hasattr(getattr(torch.ops.aten, packet), overload or "default"):
        for key in ("CPU", *(["Meta"] if for_shapes_too else [])):
            if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key):
                _LIBRARY.impl(name, run_alone, key)


def _scatter(
    tensor: Tensor, gpus: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: Any
) -> list[Tensor]:
    chunks = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(gpus), dim)
    return [chunk.cuda(gpu, non_blocking=True) for chunk, gpu in zip(chunks, gpus, strict=False)]


def _gather(tensors: Sequence[Tensor], dim: int, gpu: int) -> Tensor:
    return torch.cat([tensor.cpu() if gpu < 0 else tensor.cuda(gpu) for tensor in tensors], dim)


def _broadcast(tensors: Sequence[Tensor], gpus: Sequence[int], _: int) -> list[list[Tensor]]:
    return [[tensor.cuda(gpu) for tensor in tensors] for gpu in gpus]


def _hash_tensors(tensors: Sequence[Tensor]) -> int:
    """TORCH_DISTRIBUTED_DEBUG=DETAIL logs this for the objects that ranks exchange."""
    return hash(tuple(tuple(tensor.flatten().tolist()) for tensor in tensors))


def install() -> None:
    for kernel in (
        batch_norm_stats,
        batch_norm_gather_stats_with_counts,
        batch_norm_elemt,
        batch_norm_backward_reduce,
        batch_norm_backward_elemt,
    ):
        _register(kernel.__name__, kernel, for_shapes_too=True)
    for product in (torch.mm, torch.bmm, torch.addmm, torch.baddbmm):
        for overload in ("dtype", "dtype_out"):
            _register(f"{product.__name__}.{overload}", _widening(product))
    _register("_flash_attention_forward", attention_kernels.forward)
    _register("_flash_attention_backward", attention_kernels.backward)
    supply(torch._C, _scatter=_scatter, _gather=_gather, _broadcast_coalesced=_broadcast)
    supply(torch._C._distributed_c10d, _hash_tensors=_hash_tensors)
