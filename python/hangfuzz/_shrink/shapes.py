"""The shapes of an operator's results, from torch's meta kernels."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import TreeSpec, tree_flatten, tree_map

from . import storages

_META = torch.device("meta")


class Layout(NamedTuple):
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype
    elements: int
    size: int  # Of its storage, in bytes.

    @classmethod
    def of(cls, tensor: Tensor) -> Layout:
        shape, stride = tuple(tensor.shape), tensor.stride()
        if not storages.is_dense(tensor):
            stride = torch.empty(shape, device=_META).stride()
        return cls(shape, stride, tensor.dtype, tensor.numel(), tensor.nbytes)


class Operand(NamedTuple):
    """A result that is one of the operator's tensors."""

    position: int


@dataclass(frozen=True)
class Plan:
    results: list[object]  # Each a Layout, an Operand or a plain value.
    assemble: Callable[[list[Any]], Any] | None  # Nests them as the operator does. None for a single result.
    resized: dict[int, Layout]  # By position: the `out` tensors that take another shape.
    has_large_result: bool


def seed_of(*parts: object) -> int:
    """The same in every process, unlike the hash of a string, a type or None."""
    return zlib.crc32(repr(parts).encode())


def plan(op: Any, args: Any, kwargs: dict[str, Any], written: Iterable[int]) -> Plan:
    """Raises what the meta kernel raises. Tensors are numbered in the order of the arguments."""
    operands: list[Tensor] = []

    def to_meta(value: object) -> object:
        if isinstance(value, Tensor):
            operands.append(torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=_META))
            return operands[-1]
        return None if isinstance(value, torch._C.Generator) else value

    args, options = tree_map(to_meta, (args, list(kwargs.values())))
    kwargs = dict(zip(kwargs, options, strict=True))
    if any(parameter.name == "device" and parameter.kwarg_only for parameter in op._schema.arguments):
        kwargs["device"] = _META
    kwargs.pop("pin_memory", None)
    before = [operand.shape for operand in operands]
    result = op(*args, **kwargs)

    positions = {id(operands[position]): Operand(position) for position in written}
    leaves, structure = tree_flatten(result)
    results = [
        positions.get(id(leaf)) or (Layout.of(leaf) if isinstance(leaf, Tensor) else leaf) for leaf in leaves
    ]
    resized = {at: Layout.of(operand) for at, operand in enumerate(operands) if operand.shape != before[at]}
    large = any(
        isinstance(made, Layout) and made.elements >= storages.threshold() and made.dtype.is_floating_point
        for made in (*results, *resized.values())
    )
    return Plan(results, _assembler(result, structure), resized, large)


def _assembler(result: object, structure: TreeSpec) -> Callable[[list[Any]], Any] | None:
    if structure.is_leaf():
        return None
    if type(result) in (list, tuple) and structure.num_nodes == structure.num_leaves + 1:
        return type(result)
    return structure.unflatten
