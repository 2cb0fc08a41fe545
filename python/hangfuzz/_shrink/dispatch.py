"""Chooses how each operator runs when tensors may be shape-only."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import _C, Tensor

from .._base.batches import is_plain
from .._base.events import Function
from .._cuda import arithmetic, unknown_kernels
from .._cuda.placement import tensors_in
from . import error_attribution, foreach, open_values, storages, summaries, values
from .operators import Kwargs, operator_for
from .storages import is_shape_only
from .summaries import INFINITE, NAN, Summary

Runner = Callable[[Any, Kwargs], Any]

_aten = torch.ops.aten

# These touch no values, although their schemas do not call them views.
_METADATA = frozenset(
    """_has_compatible_shallow_copy_type _unsafe_view is_pinned is_same_size is_set_to record_stream set_
    unsafe_chunk unsafe_split unsafe_split_with_sizes _fused_sdp_choice""".split()
)
_COMPOSITE = _C.DispatchKey.CompositeImplicitAutograd
_CPU_KERNEL = _C.DispatchKeySet(_C.DispatchKey.CPU)
# Half of a step's operators are these views. A method reaches the same kernel without matching a schema.
_METHODS: dict[Any, Function] = {
    _aten.as_strided.default: _C.TensorBase.as_strided,
    _aten.detach.default: _C.TensorBase.detach,
    _aten.t.default: _C.TensorBase.t,
    _aten.transpose.int: _C.TensorBase.transpose,
    _aten.view.default: _C.TensorBase.view,
}


def _by_its_parts(op: Any, args: Any, kwargs: Kwargs) -> Any:
    """For a library's operator, which may even make distributed calls; and for all in inference mode."""
    tensors = list(tensors_in(args))
    if not tensors or not all(map(is_plain, tensors)):
        return op(*args, **kwargs)
    with arithmetic.inner_operators():
        return op.redispatch(_CPU_KERNEL, *args, **kwargs)


def _copy(op: Any, args: Any, kwargs: Kwargs) -> Any:
    """Keeps the pieces, so that what is packed into a buffer and sent comes out as it went in."""
    target, source = args[:2]
    if (
        isinstance(source, Tensor)
        and type(held := storages.holds(source)) not in storages.REAL
        and (source.numel() >= storages.threshold() or is_shape_only(target))
        and (target.shape, target.stride(), target.dtype) == (source.shape, source.stride(), source.dtype)
        and storages.is_dense(source)
        and is_plain(target)
    ):
        storages.write(target, storages.pieces_of(source, held))
        return target
    return operator_for(op)(args, kwargs)


def _clone(op: Any, args: Any, kwargs: Kwargs) -> Any:
    result, source = operator_for(op)(args, kwargs), args[0]
    held = storages.holds(source)
    if type(held) is list and is_shape_only(result):
        if (result.stride(), result.dtype) == (source.stride(), source.dtype):
            storages.write(result, storages.pieces_of(source, held))
    return result


def _cat(op: Any, args: Any, kwargs: Kwargs) -> Any:
    result, parts = operator_for(op)(args, kwargs), args[0]
    if result.dim() == 1 and is_shape_only(result) and all(part.dtype == result.dtype for part in parts):
        storages.write(result, summaries.join(map(values.describe, parts)))
        for part in parts:
            storages.settle_as_shared(part)
    return result


def _index(op: Any, args: Any, kwargs: Kwargs) -> Any:
    """Only a mask's values are needed for the result's shape."""
    tensor, indices = args
    if not is_plain(tensor):
        return op(*args, **kwargs)
    positions: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8) and is_shape_only(tensor):
            if index.shape != tensor.shape[len(positions) : len(positions) + index.dim()]:
                raise IndexError(f"The shape of the mask {index.shape} does not match the tensor's")
            positions += values.realised(index).nonzero(as_tuple=True)
        else:
            positions.append(index)
    return operator_for(op)((tensor, positions), kwargs)


def _masked_select(op: Any, args: Any, kwargs: Kwargs) -> Any:
    if kwargs or not is_shape_only(args[0]):
        return operator_for(op)(args, kwargs)
    tensor, mask = torch.broadcast_tensors(*args)
    return _index(_aten.index.Tensor, (tensor, [mask]), {})


def _item(op: Any, args: Any, kwargs: Kwargs) -> Any:
    tensor = args[0]
    if storages.holds(tensor) is None:
        return op._op(tensor)
    if is_shape_only(tensor):
        digest, tensor = values.summary_of(tensor).digest, values.realised(tensor)
        if storages.holds(tensor) and tensor.dtype.is_floating_point:
            open_values.vary_scalar("item", tensor, digest)
    if storages.holds(tensor):
        error_attribution.note_read()
    return op(tensor)


def _equal(op: Any, args: Any, kwargs: Kwargs) -> Any:
    if not any(is_shape_only(tensor) and tensor.numel() >= storages.threshold() for tensor in args[:2]):
        return operator_for(op)(args, kwargs)
    error_attribution.note_read()
    first, second = map(values.summary_of, args[:2])
    return args[0].shape == args[1].shape and first.digest == second.digest and first.level != NAN


def _resize(op: Any, args: Any, kwargs: Kwargs) -> Any:
    tensor, shape = args[0], getattr(args[1], "shape", args[1])
    size = math.prod(shape) * tensor.itemsize
    becomes_large = tensor.dtype.is_floating_point and math.prod(shape) >= storages.threshold()
    if is_plain(tensor) and (becomes_large or is_shape_only(tensor)):
        if storages.extent(tensor)[0] + size > storages.capacity(tensor):
            old = values.summary_of(tensor) if tensor.numel() else summaries.constant(0)
            tensor.set_(storages.make((math.prod(shape),), (1,), tensor.dtype, size, old))
    return op(*args, **kwargs)


def _unscale(op: Any, args: Any, kwargs: Kwargs) -> None:
    """GradScaler's check for an overflow."""
    gradients, found, factor = args
    small = []
    for gradient in gradients:
        if is_shape_only(gradient) and gradient.numel() >= storages.threshold():
            digest, level, _ = values.summary_of(gradient)
            storages.write(gradient, Summary(hash((digest, factor.item())), level))
            if level >= INFINITE:
                found.fill_(1)
        else:
            small.append(gradient)
    if small:
        operator_for(op)((small, found, factor), kwargs)
    storages.settle_as_shared(found)  # It is a flag, whatever its type.


_SPECIAL: dict[str, Callable[[Any, Any, Kwargs], Any]] = {
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "_local_scalar_dense": _item,
    "_to_copy": _clone,
    "allclose": _equal,
    "cat": _cat,
    "clone": _clone,
    "copy_": _copy,
    "equal": _equal,
    "index": _index,
    "masked_select": _masked_select,
    "resize_": _resize,
    "resize_as_": _resize,
}


def _choose(op: Any) -> Runner | None:
    """None if torch can run it as it is."""
    if not isinstance(op, torch._ops.OpOverload) or op.namespace in ("prim", "profiler"):
        return None
    if op.namespace != "aten" and unknown_kernels.is_unknown(op):
        return None
    name = op._opname
    has_kernel = functools.partial(_C._dispatch_has_kernel_for_dispatch_key, op.name())
    if op.namespace != "aten" or (has_kernel(_COMPOSITE) and not has_kernel(_C.DispatchKey.CPU)):
        return functools.partial(_by_its_parts, op)
    if name in _SPECIAL:
        return functools.partial(_SPECIAL[name], op)
    if op.is_view or torch.Tag.inplace_view in op.tags or name in _METADATA:
        return None
    if name.startswith(("_foreach_", "_fused_ada", "_fused_sgd")):
        return foreach.ListOperator(op)
    return operator_for(op)


# By the operator's identity, since its hash is computed in Python. The entry keeps it alive.
runners: dict[int, tuple[Runner | None, Function, Any]] = {}


def run(op: Any, args: Any, kwargs: Kwargs) -> Any:
    entry = runners.get(id(op)) or runners.setdefault(id(op), (_choose(op), _METHODS.get(op, op), op))
    runner, unchanged, _ = entry
    # With another mode on, fake tensors are being made, as DTensor does to learn shapes.
    if runner is None or _C._len_torch_dispatch_stack():
        return unchanged(*args, **kwargs)
    return runner(args, kwargs)
