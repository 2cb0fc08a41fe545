"""Answers for any operator that has a kernel only for GPUs, if its results' shapes can be known.

The values are made up from the inputs' values, so that ranks get equal ones where real ones would be equal.

They lie between 0.25 and 0.75, or are NaN if an input is NaN or positive infinity. Integers are zero.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from torch import _C, Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

from .._rank import current
from . import arithmetic, modes, pending, placement
from .host import host
from .placement import tensors_in

_LIBRARY = torch.library.Library("_", "IMPL")  # The fallback is registered while it lives.
_SERVE_THE_HOST = (
    _C.DispatchKey.CPU,
    _C.DispatchKey.CompositeImplicitAutograd,
    _C.DispatchKey.CompositeExplicitAutograd,
    _C.DispatchKey.CompositeExplicitAutogradNonFunctional,
)
# So each number can be a probability, a divisor or a loss. Integers are zero, which is a valid index.
LOWEST, HIGHEST = 0.25, 0.75


def _kernel_in_python(op: Any) -> Any:
    """The function that `torch.library.custom_op` was given for CUDA, or None."""
    definition = torch._library.custom_ops.OPDEFS.get(op.name())
    return getattr(definition, "_backend_fns", {}).get("cuda")


def make_up(kernel: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], why: str = "") -> None:
    """Call it with torch functions disabled, once the tensors have their values."""
    host.made_up_kernel = kernel
    current().driver.note(f"{kernel} is not simulated{why}, so its results were made up")
    # What it overwrites may be uninitialised, and differ between ranks by chance.
    sums = [t.float().sum().item() for t in inputs if not any(t is output for output in outputs)]
    generator = _C.Generator().manual_seed(zlib.crc32(struct.pack(f"{len(sums)}d", *sums)))
    is_finite = all(number < math.inf for number in sums)  # A mask may well hold minus infinity.
    for output in outputs:
        if output.is_floating_point():
            values = torch.empty(output.shape).uniform_(LOWEST, HIGHEST, generator=generator)
            output.copy_(values if is_finite else values + math.nan)
        else:
            output.zero_()


def _run_on_shapes(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    kernel = f"the GPU kernel {op.name()}"
    inputs, outputs = pending.uses_of(op, args, kwargs)
    fake_mode, originals = FakeTensorMode(allow_fallback_kernels=False), {}

    def fake(tensor: Tensor) -> Tensor:
        with fake_mode:
            twin = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
        originals[id(twin)] = tensor
        return twin

    def real(twin: Tensor) -> Tensor:
        if id(twin) in originals:
            return originals[id(twin)]
        outputs.append(torch.empty_strided(twin.shape, twin.stride(), dtype=twin.dtype))
        return outputs[-1]

    try:
        with ExitStack() as scope:
            arithmetic.allow_modes(scope)
            fake_args, fake_kwargs = tree_map_only(Tensor, fake, (args, kwargs))
            with fake_mode:
                shapes = op(*fake_args, **fake_kwargs)
    except Exception as error:
        raise NotImplementedError(f"{kernel} is not simulated") from error
    result = tree_map_only(Tensor, real, shapes)
    make_up(kernel, inputs, outputs)
    return result


def _answer(op: Any, *args: Any, **kwargs: Any) -> Any:
    tensors = list(tensors_in((*args, *kwargs.values())))
    if tensors and all(placement.place_of(tensor) == placement.HOST for tensor in tensors):
        raise NotImplementedError(f"Could not run '{op.name()}' with arguments from the 'CPU' backend")
    with arithmetic.inner_operators() if host.replaces_arithmetic else nullcontext():
        if (kernel := _kernel_in_python(op)) is not None:
            with modes.active():
                return kernel(*args, **kwargs)
        with _C.DisableTorchFunction(), _C._DisableAutocast():
            return _run_on_shapes(op, args, kwargs)


def is_unknown(op: Any) -> bool:
    """Such an operator must be called with no dispatch mode on the stack, or torch misses the fallback."""
    return not any(_C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in _SERVE_THE_HOST)


def install() -> None:
    _LIBRARY.fallback(_answer, "CPU")
