"""Storages that cross between the host and a GPU, as when tensors are saved, loaded or pickled."""

from __future__ import annotations

from typing import Any

import torch

from .._base.events import Function
from . import arithmetic, devices, modes, pending, placement
from .patching import intercept

_BEFORE_THE_CPU_TAGGER = 5


def _read(storage: Any) -> None:
    with modes.suspended():
        contents = torch.empty(0, dtype=torch.uint8).set_(storage)
    pending.read_on_host([contents])


def _location(storage: Any) -> str | None:
    storage = getattr(storage, "_untyped_storage", storage)
    if storage.device.type != "cpu":
        return None
    _read(storage)
    return placement.describe(storage.hangfuzz_place)


def _copy_to(storage: Any, place: int) -> Any:
    if max(storage.hangfuzz_place, placement.HOST) == place:
        return storage
    _read(storage)
    with torch._C.DisableTorchFunction(), arithmetic.alone():
        copy = storage.clone()
    copy.hangfuzz_place = place
    return copy


def _to(proceed: Function, storage: Any, device: torch.device, non_blocking: bool = False) -> Any:
    if device.type not in ("cpu", "cuda") or storage.device.type != "cpu":
        return proceed(storage, device, non_blocking)
    gpu = devices.gpu_named(device)
    return _copy_to(storage, placement.HOST if gpu is None else gpu)


def _restore(storage: Any, location: str) -> Any:
    """Nothing else holds a storage that is being loaded, so it moves without a copy."""
    if (
        not location.startswith("cuda")
        or storage.device.type != "cpu"
        or storage.hangfuzz_place != placement.UNKNOWN
    ):
        return None
    storage.hangfuzz_place = torch.serialization._validate_device(location, "cuda").index
    return storage


def _cpu(proceed: Function, storage: Any) -> Any:
    return _copy_to(storage, placement.HOST) if storage.hangfuzz_place >= 0 else proceed(storage)


def install() -> None:
    torch.serialization.register_package(_BEFORE_THE_CPU_TAGGER, _location, _restore)
    intercept("torch.storage:_to", _to)
    intercept("torch:UntypedStorage.cpu", _cpu)
