"""Simulated GPUs: CUDA code runs on host memory, with real values.

Every tensor is a CPU tensor, and its storage carries a tag that says where the script believes it
is. A torch function mode keeps up that belief.
"""

from __future__ import annotations

import torch

from . import (
    cpp_calls,
    cuda_api,
    cuda_streams,
    devices,
    function_handlers,
    generators,
    gpu_packages,
    kernels,
    modes,
    placement,
    serialization,
    storage_tags,
    unsupported,
)
from .cpp_calls import may_run_ahead
from .cuda_streams import current_stream, has_own_streams, is_current_stream
from .devices import device_count, physical_device
from .eager import run_compiled_code_eagerly
from .generators import drawing_from_seed
from .host import Listener, host
from .modes import active, compute_with, suspended, watch_uses
from .pending import Arrival, expect, is_pending, settle, when_ready
from .unsupported import reached_real_gpu

__all__ = [
    "Arrival",
    "Listener",
    "active",
    "compute_with",
    "current_stream",
    "device_count",
    "device_index",
    "drawing_from_seed",
    "expect",
    "has_own_streams",
    "install",
    "is_current_stream",
    "is_pending",
    "may_run_ahead",
    "physical_device",
    "reached_real_gpu",
    "settle",
    "start",
    "suspended",
    "watch_uses",
    "when_ready",
]


def install(device_count: int) -> None:
    """Patches torch to show this many GPUs and none of the machine's. Cannot be undone.

    Call it once, before importing libraries that build on torch. Nothing here is per rank, so a
    parent may call it and then fork.
    """
    devices.hide_real_gpus()
    host.node_size = device_count
    run_compiled_code_eagerly()
    modes.install()
    storage_tags.install()
    if device_count > 0:
        for part in (function_handlers, cuda_api, cuda_streams, generators, serialization, cpp_calls):
            part.install()
        for part in (kernels, gpu_packages, unsupported):
            part.install()


def start(listener: Listener, device_count: int | None = None) -> None:
    """Makes this process a fresh host of the GPUs, which tells `listener` when it would block."""
    if device_count is not None:
        host.node_size = device_count
    host.listener = listener
    host.generators.clear()
    devices.reset()
    if host.node_size > 0:
        modes.turn_on()


def device_index(tensor: torch.Tensor) -> int | None:
    """The GPU that holds the tensor, or None for host memory."""
    where = placement.place_of(tensor)
    if where == placement.UNKNOWN:  # Made by C++ during the call in progress.
        where = placement.call.place
    return where if where >= 0 else None
