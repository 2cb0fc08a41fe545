"""torch.cuda.FloatTensor and its kin, and `Tensor.type`, which takes them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._base.events import Function
from . import devices, placement, transfers
from .modes import Args, Kwargs
from .patching import intercept, supply

_KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_PREFIX = "torch.cuda."


class _GpuTensorType(type):
    host_type: Any
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return cls.host_type(*args).cuda(device)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and value.is_cuda and value.dtype == cls.dtype


def tensor_type(func: Any, args: Args, kwargs: Kwargs) -> Any:
    tensor = args[0]
    wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
    place = placement.place_of(tensor)
    if wanted is None:
        name = func(tensor)
        return name.replace("torch.", _PREFIX, 1) if place >= 0 else name
    if isinstance(wanted, torch.dtype):
        return transfers.to(Tensor.to, (tensor, wanted), {})
    if isinstance(wanted, str) and wanted.startswith(_PREFIX):
        wanted = getattr(torch.cuda, wanted.removeprefix(_PREFIX))
    if isinstance(wanted, _GpuTensorType):
        gpu = place if place >= 0 else devices.require_gpu(None)
        return transfers.move(tensor, gpu, dtype=wanted.dtype)
    return func(transfers.move(tensor, placement.HOST) if place >= 0 else tensor, wanted)


def _set_default_tensor_type(proceed: Function, wanted: Any) -> None:
    on_gpu = isinstance(wanted, _GpuTensorType)
    proceed(wanted.host_type if on_gpu else wanted)
    torch.set_default_device("cuda" if on_gpu else None)


def install() -> None:
    intercept("torch._C:_set_default_tensor_type", _set_default_tensor_type)
    for kind in _KINDS:
        name = f"{kind}Tensor"
        host_type = getattr(torch, name)
        members = {"host_type": host_type, "dtype": host_type.dtype, "is_cuda": True}
        supply(torch.cuda, **{name: _GpuTensorType(name, (), {**members, "__module__": "torch.cuda"})})
