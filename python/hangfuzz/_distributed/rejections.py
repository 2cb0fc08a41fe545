"""What each real back end refuses before it sends anything, with its own error.

Gloo's are tested against real Gloo. NCCL's come from the source and the messages in libtorch_cuda.so.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _cuda


@dataclass(frozen=True)
class Attempt:
    """A call as the script made it. `op` is the name of torch.distributed's function."""

    op: str
    tensor: Tensor  # This rank's share; the input of an all_to_all.
    others: Sequence[Tensor] = ()  # The list, or the one flat tensor, on the call's other side.
    reduction: str = ""
    inputs: Sequence[Tensor] = ()  # An all_to_all's.
    members: int = 1
    index: int = 0
    gpu: int | None = None  # The one that the group is bound to.

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (self.tensor, *self.inputs[1:], *self.others)


Check = Callable[[Attempt], Exception | None]

_LISTS = ("all_gather", "reduce_scatter", "gather", "scatter", "all_to_all")
_TRANSFERS = ("send", "recv")
_FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_NUMBERS = {*_FLOATS, torch.complex64, torch.complex128, torch.int8, torch.uint8, torch.int32, torch.int64}
_CPP_NAMES = {torch.int16: "Short", torch.int8: "Char", torch.uint8: "Byte", torch.int32: "Int"}
_CPP_NAMES |= {torch.int64: "Long", torch.bool: "Bool", torch.uint16: "UInt16", torch.uint32: "UInt32"}
_CPP_NAMES |= {torch.uint64: "UInt64"}


def refuse(error: Exception) -> Exception:
    """Marks the error as a back end's, whatever its type."""
    vars(error)["_from_backend"] = True
    return error


def is_refusal(error: BaseException) -> bool:
    return "_from_backend" in vars(error)


def _when(test: Callable[[Attempt], object], kind: type[Exception], message: str, *ops: str) -> Check:
    """With no `ops` it applies to all. The message may name the `reduction`, and the `dtype` as C++ does."""

    def check(call: Attempt) -> Exception | None:
        if (ops and call.op not in ops) or not test(call):
            return None
        return kind(message.format(reduction=call.reduction, dtype=_CPP_NAMES.get(call.tensor.dtype)))

    return check


def _is_sparse(call: Attempt) -> bool:
    return call.tensor.is_sparse


def _is_contiguous(tensor: Tensor) -> bool:
    layouts = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    return any(tensor.is_contiguous(memory_format=layout) for layout in layouts)


def _has_gaps(call: Attempt) -> bool:
    by_stride = sorted(range(call.tensor.dim()), key=call.tensor.stride, reverse=True)
    return not call.tensor.permute(by_stride).is_contiguous()


def _has_odd_type(call: Attempt) -> bool:
    """Types of one byte travel as bytes."""
    return call.tensor.dtype not in _NUMBERS and call.tensor.dtype.itemsize > 1


def _mixes_types(call: Attempt) -> bool:
    return any(tensor.dtype != call.tensor.dtype for tensor in call.tensors)


def _is_bitwise(call: Attempt) -> bool:
    return call.reduction in ("BAND", "BOR", "BXOR")


def _scales_other_than_floats(call: Attempt) -> bool:
    return (
        call.reduction == "PREMUL_SUM" and call.tensor.dtype not in _FLOATS and not call.tensor.is_complex()
    )


def _averages_bools(call: Attempt) -> bool:
    return call.reduction == "AVG" and call.tensor.dtype == torch.bool


def _flat_size_differs(call: Attempt) -> bool:
    return any(whole.numel() != call.tensor.numel() * call.members for whole in call.others)


def _list_is_short(call: Attempt) -> bool:
    return any(parts and len(parts) != call.members for parts in (call.others, call.inputs))


def _own_part_differs(call: Attempt) -> bool:
    return call.others[call.index].numel() != call.tensor.numel()


def _shape(tensor: Tensor) -> str:
    return f"({', '.join(map(str, tensor.shape))})"


def _place(tensor: Tensor) -> str:
    index = _cuda.device_index(tensor)
    return "cpu" if index is None else f"cuda:{index}"


def _same_shapes(group: str, kind: type[Exception], *ops: str) -> Check:
    def check(call: Attempt) -> Exception | None:
        if call.op not in ops or not call.others:
            return None
        name, parts = call.op.replace("all_gather", "allgather").removesuffix("_into_tensor"), call.others
        if call.op == "all_gather_into_tensor":
            parts = parts[0].chunk(call.members) if parts[0].dim() else parts
        if len(parts) != call.members:
            side = "input" if name == "scatter" else "output"
            return kind(
                f"{group}::{name}: invalid output tensor list at index 0 "
                f"(expected length {call.members}, got {len(parts)})"
                if name == "allgather"
                else f"{group}::{name}: Incorrect {side} list size {len(parts)}. "
                f"{side.title()} list size should be {call.members}, same as size of the process group."
            )
        for place, part in enumerate(parts):
            if part.dtype != call.tensor.dtype:
                return kind(f"{group}::{name}: invalid tensor type at index {place}")
            if part.shape != call.tensor.shape:
                return kind(
                    f"{group}::{name}: invalid tensor size at index {place} "
                    f"(expected {_shape(call.tensor)}, got {_shape(part)})"
                )
        return None

    return check


def _sparse_kernel(call: Attempt) -> Exception | None:
    if not call.tensor.is_sparse or call.op == "all_reduce":
        return None
    backend = "SparseCPU" if _place(call.tensor) == "cpu" else "SparseCUDA"
    return NotImplementedError(
        f"Could not run 'c10d::{call.op}_' with arguments from the '{backend}' backend"
    )


def _nccl2_devices(call: Attempt) -> Exception | None:
    for tensor in call.tensors:
        found = _place(tensor)
        if call.op == "all_gather" and tensor is not call.tensor:
            if found == "cpu":
                return RuntimeError("Expected all_gather output tensor on CUDA but found tensor on cpu")
        elif found != f"cuda:{call.gpu}":
            return RuntimeError(f"Expected tensor on cuda:{call.gpu} but found tensor on {found}")
    return None


def _classic_device(call: Attempt) -> Exception | None:
    if call.gpu is None or _place(call.tensor) == f"cuda:{call.gpu}":
        return None
    return dist.DistBackendError(
        f"Tensor found on device {_place(call.tensor)} but backend constrained to cuda:{call.gpu}"
    )


def _sent_directly(call: Attempt) -> Sequence[Tensor]:
    """The classic group copies the parts of these lists, and so takes any."""
    return (call.tensor,) if call.op in _LISTS[:-1] else call.tensors


def _gloo_cannot_scatter(call: Attempt) -> bool:
    if call.op == "reduce_scatter":
        return len(call.others) != call.members or any(
            part.shape != call.tensor.shape for part in call.others
        )
    share: Any = call.tensor.shape
    return not share or call.others[0].shape != (share[0] * call.members, *share[1:])


_NO_SPARSE = "NCCL does not support all_reduce with sparse tensors. Please use dense tensors instead."
_OF_BOTH_NCCLS = (
    _sparse_kernel,
    _when(_is_sparse, RuntimeError, _NO_SPARSE),
    _when(_averages_bools, TypeError, "Cannot use ReduceOp.AVG with boolean inputs"),
)

# fmt: off
NCCL2: tuple[Check, ...] = (
    *_OF_BOTH_NCCLS,
    _same_shapes("ProcessGroupNCCL", ValueError, "gather", "scatter"),
    _when(lambda call: not all(map(_is_contiguous, call.tensors)), ValueError, "Tensors must be contiguous"),
    _nccl2_devices,
    _when(_mixes_types, TypeError, "Tensors must have identical type"),
    _when(_has_odd_type, RuntimeError, "Unsupported tensor data type for NCCL"),
    _when(_is_bitwise, RuntimeError, "Cannot use ReduceOp.{reduction} with NCCL"),
    _when(_scales_other_than_floats, RuntimeError,
          "PreMulSum Data type must be half, float, bfloat16 or double"),
    _when(_list_is_short, RuntimeError, "tensor_list size must equal comm_size for all_gather", "all_gather"),
    _when(_list_is_short, RuntimeError, "input_list size must equal comm_size for reduce_scatter",
          "reduce_scatter"),
    _when(_list_is_short, RuntimeError, "Tensor list sizes must equal comm_size for all_to_all",
          "all_to_all"),
    _when(_own_part_differs, RuntimeError,
          "Input tensor must have the same size as the output tensor for its rank", "all_gather"),
    _when(_own_part_differs, RuntimeError,
          "Output tensor must have the same size as the input tensor for its rank", "reduce_scatter"),
    _when(_flat_size_differs, RuntimeError,
          "Output tensor size must be input_size * comm_size for allGatherSingleImpl",
          "all_gather_into_tensor", "gather_into_tensor"),
    _when(_flat_size_differs, RuntimeError,
          "Input tensor size must be output_size * comm_size for reduceScatterSingleImpl",
          "reduce_scatter_tensor"),
)

CLASSIC_UP_TO_2_7: tuple[Check, ...] = (
    *_OF_BOTH_NCCLS,
    _same_shapes("ProcessGroupNCCL", ValueError, "gather", "scatter"),
    _when(lambda call: "cpu" in map(_place, _sent_directly(call)), ValueError,
          "Tensors must be CUDA and dense"),
    _when(lambda call: call.op not in _TRANSFERS and not all(map(_is_contiguous, _sent_directly(call))),
          ValueError, "Tensors must be contiguous"),
    _classic_device,
    _when(_mixes_types, TypeError, "output tensor must have the same type as input tensor"),
    _when(_has_odd_type, TypeError,
          "Input tensor data type is not supported for NCCL process group: {dtype}"),
    _when(_is_bitwise, ValueError, "Cannot use ReduceOp.{reduction} with NCCL"),
    _when(_scales_other_than_floats, TypeError, "PreMulSum Data type must be half, float, or double"),
    _when(_flat_size_differs, ValueError,
          "output tensor size must be equal to world_size times input tensor size",
          "all_gather_into_tensor", "gather_into_tensor"),
    _when(_flat_size_differs, ValueError,
          "input tensor must be the same size as output size times world size",
          "reduce_scatter_tensor"),
)

CLASSIC: tuple[Check, ...] = (
    *CLASSIC_UP_TO_2_7,
    _when(_has_gaps, ValueError, "Tensors for P2P must be non-overlapping and dense", *_TRANSFERS),
)

GLOO: tuple[Check, ...] = (
    _sparse_kernel,
    _when(lambda call: call.tensor.is_sparse and call.reduction != "SUM", RuntimeError,
          "ProcessGroupGloo::allreduce: unsupported reduction operation "
          "(allreduce of sparse tensors only works with ReduceOp.SUM)"),
    _when(lambda call: not call.tensor.is_contiguous(), RuntimeError, "input tensor has to be contiguous",
          *_TRANSFERS),
    _when(lambda call: not _is_contiguous(call.tensor), ValueError, "Tensors must be contiguous",
          "all_to_all_single"),
    _same_shapes("ProcessGroupGloo", RuntimeError, "all_gather", "all_gather_into_tensor", "gather",
                 "scatter"),
    _when(_gloo_cannot_scatter, RuntimeError, "Check failed: outputShape[0] * worldSize == inputShape[0]",
          "reduce_scatter", "reduce_scatter_tensor"),
    _when(lambda call: call.op not in _TRANSFERS and _has_odd_type(call), RuntimeError,
          "Invalid scalar type"),
    _when(lambda call: call.reduction == "PREMUL_SUM", RuntimeError,
          "Cannot use ReduceOp.PREMUL_SUM with Gloo"),
    _when(lambda call: _is_bitwise(call) and call.tensor.is_floating_point(), RuntimeError,
          "Cannot use ReduceOp.{reduction} with non-integral dtype"),
    _when(lambda call: call.reduction == "AVG" and call.tensor.dtype in _CPP_NAMES, RuntimeError,
          "result type Float can't be cast to the desired output type {dtype}"),
)

GLOO_UP_TO_2_7: tuple[Check, ...] = (
    _when(lambda call: call.reduction == "AVG", RuntimeError, "Cannot use ReduceOp.AVG with Gloo"),
    *GLOO,
)
# fmt: on
