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
    deepspeed_kernels,
    devices,
    function_handlers,
    generators,
    gpu_packages,
    graphs,
    half_products,
    kernels,
    modes,
    placement,
    raw_storages,
    serialization,
    storage_tags,
    triton_kernels,
    unknown_kernels,
    unsupported,
)
from .cpp_calls import may_run_ahead
from .cuda_streams import current_stream, has_own_streams, is_current_stream
from .devices import device_count, physical_device
from .eager import run_compiled_code_eagerly
from .generators import drawing_from_seed
from .graphs import capture_in_progress
from .host import Listener, host
from .modes import active, compute_with, suspended, watch_uses
from .pending import Arrival, expect, is_pending, settle, when_ready
from .unsupported import reached_real_gpu

__all__ = [
    "Arrival",
    "Listener",
    "active",
    "capture_in_progress",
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
        for part in (raw_storages, graphs, half_products, unsupported):
            part.install()
        for part in (kernels, unknown_kernels, triton_kernels, deepspeed_kernels, gpu_packages):
            part.install()


def start(listener: Listener, device_count: int | None = None) -> None:
    """Makes this process a fresh host of the GPUs, which tells `listener` when it would block."""
    if device_count is not None:
        host.node_size = device_count
    host.listener = listener
    host.generators.clear()
    host.made_up_kernel = ""
    devices.reset()
    if host.node_size > 0:
        modes.turn_on()


def device_index(tensor: torch.Tensor) -> int | None:
    """The GPU that holds the tensor, or None for host memory."""
    where = placement.place_of(tensor)
    if where == placement.UNKNOWN:  # Made by C++ during the call in progress.
        where = placement.call.place
    return where if where >= 0 else None
