"""CUDA's autocast, played by the CPU's.

The two agree on what runs in low precision. CUDA's also widens the operations listed here, which
decides what overflows and the dtypes that reach a collective.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .modes import Args, Kwargs

_IN_FLOAT32 = frozenset(
    """acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity cross_entropy cumprod cumsum dist erfinv exp expm1 group_norm
    hinge_embedding_loss huber_loss interpolate kl_div l1_loss layer_norm linalg_matrix_norm
    linalg_vector_norm log log10 log1p log2 log_softmax logsumexp margin_ranking_loss mse_loss
    multi_margin_loss multilabel_margin_loss nll_loss norm normalize pdist poisson_nll_loss pow prod
    reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss softmax softmin softplus sum tan
    triplet_margin_loss __pow__ __rpow__ __rdiv__ __rtruediv__""".split()
)
_IN_WIDEST = frozenset(
    """addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot
    vdot""".split()
)
_IN_LOW_PRECISION = frozenset("addmv addr einsum gru_cell lstm_cell mv rnn_relu_cell rnn_tanh_cell".split())
_RECURRENT = frozenset("gru lstm rnn_relu rnn_tanh".split())
_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_cast(item, dtype) for item in value)
    return value.to(dtype) if isinstance(value, Tensor) and value.dtype in _CASTABLE else value


def _input_dtype(name: str, args: Args, kwargs: Kwargs) -> torch.dtype | None:
    if kwargs.get("out") is not None or kwargs.get("dtype") is not None:
        return None
    if name in _IN_FLOAT32:
        return torch.float32
    if name in _IN_WIDEST and any(getattr(arg, "dtype", None) == torch.float32 for arg in args):
        return torch.float32
    if name in _IN_LOW_PRECISION:
        return torch.get_autocast_dtype("cuda")
    return None


def run(name: str, func: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """Calls a function of GPU tensors under the settings of CUDA's autocast, not the CPU's."""
    enabled = torch.is_autocast_enabled("cuda")
    if enabled and (dtype := _input_dtype(name, args, kwargs)):
        args = _cast(args, dtype)
        kwargs = {key: _cast(value, dtype) for key, value in kwargs.items()}
    recurrent = enabled and name in _RECURRENT  # Many CPUs have no half-precision kernel for these.
    host_enabled, host_dtype = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    torch.set_autocast_enabled("cpu", enabled and not recurrent)
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    try:
        if recurrent:
            return _cast(func(*_cast(args, torch.float32), **kwargs), torch.float16)
        return func(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", host_enabled)
        torch.set_autocast_dtype("cpu", host_dtype)
