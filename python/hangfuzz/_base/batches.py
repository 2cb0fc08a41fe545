"""Looks into batches, whatever containers hold their tensors."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeGuard

import torch
from torch import Tensor


def is_plain(tensor: Tensor) -> bool:
    """Whether it is one dense block of this rank's, so that touching it makes no distributed call."""
    wrapped = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return not wrapped and tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta


def leaves_of(value: object) -> Iterator[object]:
    if isinstance(value, Mapping):
        parts: Iterable[object] = value.values()
    elif isinstance(value, (list, tuple)):
        parts = value
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = (getattr(value, field.name, None) for field in dataclasses.fields(value))
    else:
        yield value
        return
    for part in parts:
        yield from leaves_of(part)


def bytes_in(value: object) -> int:
    """Those of its plain tensors and its arrays."""
    leaves = (leaf for leaf in leaves_of(value) if not isinstance(leaf, Tensor) or is_plain(leaf))
    return sum(size for leaf in leaves if type(size := getattr(leaf, "nbytes", 0)) is int)


def has_samples(leaf: object) -> TypeGuard[Tensor]:
    return (
        isinstance(leaf, Tensor)
        and is_plain(leaf)
        and not leaf.requires_grad
        and min(leaf.shape, default=0) > 0
    )


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """A copy of the containers with their tensors changed. Unknown containers are left alone."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, MutableMapping):
        changed = copy.copy(value)
        for key in list(value):
            changed[key] = map_tensors(change, value[key])
        return changed
    if type(value) in (list, tuple):
        return type(value)(map_tensors(change, part) for part in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(map_tensors(change, part) for part in value))
    return value
