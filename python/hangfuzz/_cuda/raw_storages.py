"""Storages that the job makes, resizes or asks about itself. To torch's own code all are on the host."""

from __future__ import annotations

import sys
from typing import Any

import torch

from .._base.events import Function
from .._base.ownership import is_jobs
from .._hooks.models import RESIZE_STORAGE
from . import devices, pending, placement
from .patching import intercept, supply

_CPU = torch.device("cpu")
_Base: Any = torch._C.StorageBase


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    gpu = None if kwargs.get("device") is None else devices.gpu_named(kwargs["device"])
    if gpu is None:
        return _Base.__new__(cls, *args, **kwargs)
    storage = _Base.__new__(cls, *args, **{**kwargs, "device": _CPU})
    storage.hangfuzz_place = gpu
    return storage


def _at_address(proceed: Function, address: int, device: torch.device, size: int) -> Any:
    if (gpu := devices.gpu_named(device)) is None:
        return proceed(address, device, size)
    storage = proceed(address, _CPU, size)
    storage.hangfuzz_place = gpu
    return storage


def _clone(proceed: Function, storage: Any) -> Any:
    copy = proceed(storage)
    copy.hangfuzz_place = storage.hangfuzz_place
    return copy


def _device_seen(storage: Any) -> Any:
    """By the caller of the property that calls this."""
    storage = getattr(storage, "_untyped_storage", storage)
    if storage.hangfuzz_place >= 0 and is_jobs(sys._getframe(2).f_code.co_filename):
        return torch.device("cuda", storage.hangfuzz_place)
    return _Base.device.__get__(storage)


def _from_numpy(proceed: Function, array: Any) -> Any:
    tensor = proceed(array)
    placement.set_place(tensor, placement.HOST)
    return tensor


def install() -> None:
    intercept("torch:from_numpy", _from_numpy)
    RESIZE_STORAGE.subscribe(pending.resize_storage)
    supply(torch.UntypedStorage, __new__=staticmethod(_new))
    intercept("torch._C:_construct_storage_from_data_pointer", _at_address)
    intercept("torch:UntypedStorage.clone", _clone)
    for kind in (torch.UntypedStorage, torch.TypedStorage):
        supply(
            kind,
            device=property(lambda storage: _device_seen(storage)),
            is_cuda=property(lambda storage: _device_seen(storage).type == "cuda"),
        )
