"""Computes large matrix products of 16-bit floats in float32, and rounds the result, as a GPU does.

On a CPU without instructions for them, torch's own kernels take some 50 times as long. These replace the
kernels themselves, so that a product has the same bits on each rank, whichever mode or queue it goes through.
"""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch
from torch import Tensor

_HALVES = (torch.float16, torch.bfloat16)
_FEWEST_MULTIPLICATIONS = 1 << 20

_LIBRARY = torch.library.Library("aten", "IMPL")  # The kernels are registered while it lives.


def _is_slow(operands: tuple[Tensor, ...]) -> bool:
    left, right = operands[-2:]
    return (
        left.dtype in _HALVES
        and all(operand.dtype == left.dtype for operand in operands)
        and left.numel() * right.shape[-1:].numel() >= _FEWEST_MULTIPLICATIONS
    )


def _multiply(into: Any, typed_like: int, *operands: Tensor, **factors: float) -> Any:
    """`into` is the operator's `out` form, which keeps torch's kernel and its errors."""
    with torch._C.DisableTorchFunction():
        given = [operand.float() for operand in operands] if _is_slow(operands) else operands
        product = into(*given, **factors, out=given[typed_like].new_empty(0))
        return product if given is operands else product.to(operands[0].dtype)


def install() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is overridden.
        for name, typed_like in (("mm", -2), ("addmm", -2), ("bmm", -1), ("baddbmm", -1)):
            kernel = functools.partial(_multiply, getattr(torch.ops.aten, name).out, typed_like)
            _LIBRARY.impl(name, kernel, "CPU")
