"""Which GPUs there are, and which one is current."""

from __future__ import annotations

import os
import threading

import torch

from .host import host

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class _Current(threading.local):
    index = 0


_current = _Current()


def hide_real_gpus() -> None:
    """Keeps torch from ever using the machine's own GPUs."""
    os.environ[_VISIBLE] = ""
    if torch.cuda._is_compiled():
        torch._C._cuda_getDeviceCount()  # Torch's C++ keeps this first answer.
    torch.cuda._cached_device_count = 0
    del os.environ[_VISIBLE]  # From here on it selects among the simulated GPUs.


def reset() -> None:
    host.visible = None
    _current.index = 0


def in_use() -> bool:
    return host.visible is not None


def _visible() -> list[int]:
    if host.visible is not None:
        return host.visible
    if _VISIBLE not in os.environ:
        return list(range(host.node_size))
    # A script may name GPUs of the machine that it was written for, such as "4,5,6,7".
    named = torch.cuda._parse_visible_devices()
    return [gpu if isinstance(gpu, int) else i for i, gpu in enumerate(named)]


def device_count() -> int:
    return len(_visible())


def physical_device(index: int) -> int:
    """The node's number for the GPU that this process knows by `index`."""
    return _visible()[checked(index)]


def current_device() -> int:
    return _current.index


def checked(index: int) -> int:
    if host.visible is None:
        host.visible = _visible()
    if not 0 <= index < len(host.visible):
        raise RuntimeError(
            f"CUDA error: invalid device ordinal ({index}, with {len(host.visible)} simulated GPUs)"
        )
    return index


def exchange_device(index: int) -> int:
    """Makes a GPU current, and returns the one that was. A negative index does nothing."""
    if index < 0:
        return -1
    previous, _current.index = _current.index, checked(index)
    return previous


def gpu_named(device: torch.device | str | int | None) -> int | None:
    """The GPU that a `device` argument names, or None if it names another kind of device."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "cuda":
            return None
        device = device.index
    return checked(_current.index if device is None else int(device))


def require_gpu(device: torch.device | str | int | None) -> int:
    index = gpu_named(device)
    if index is None:
        raise ValueError(f"Expected a cuda device, but got: {device}")
    return index
