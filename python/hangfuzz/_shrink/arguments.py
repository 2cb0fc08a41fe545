"""Walks an operator's arguments and results. They nest too simply to be worth pytree's cost."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from .summaries import NAN

_PLAIN_DISPATCH = Tensor.__torch_dispatch__
_SIMPLE = frozenset({int, bool, type(None), str, torch.dtype, torch.memory_format})


class NotPlain(Exception):
    """An argument is sparse, on the meta device, or a tensor subclass that runs operators itself."""


def scan(
    arguments: Iterable[Any],
    tensors: list[Tensor],
    numbers: list[float],
    key: list[object],
    keys_numbers: bool,
) -> None:
    """Collects the tensors and the floats, and in `key` all that the results' shapes may depend on."""
    for value in arguments:
        kind = type(value)
        if kind is not Tensor and kind is not Parameter:
            if kind in _SIMPLE:
                key += kind, value
                continue
            if kind is list or kind is tuple:
                key.append(len(value))
                scan(value, tensors, numbers, key, keys_numbers)
                continue
            if kind is float:
                numbers.append(value if value == value else NAN)
                key += kind, value if keys_numbers else None
                continue
            if not isinstance(value, Tensor):
                _scan_other(value, key)
                continue
            if kind.__torch_dispatch__ is not _PLAIN_DISPATCH:
                raise NotPlain
        if not value.is_cpu:
            raise NotPlain
        tensors.append(value)
        key += value.shape, value.stride(), value.dtype


def _scan_other(value: Any, key: list[object]) -> None:
    kind = type(value)
    if (kind is torch.device and value.type != "cpu") or (kind is torch.layout and value != torch.strided):
        raise NotPlain
    if not isinstance(value, torch._C.Generator):
        key += kind, value


def swap(value: Any, by_id: Mapping[int, Tensor]) -> Any:
    """A copy, with other tensors in the place of some."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([swap(part, by_id) for part in value])
    if kind is dict:
        return {name: swap(part, by_id) for name, part in value.items()}
    return by_id.get(id(value), value)
