"""Simulated GPUs: CUDA code runs on host memory, with real values.

Every tensor is a CPU tensor, and its storage carries a tag that says where the script believes it
is. A torch function mode keeps up that belief. This module is the package's whole surface.
"""

from __future__ import annotations

import torch

from . import (
    cuda_api,
    devices,
    gaps,
    generators,
    handlers,
    kernels,
    listening,
    modes,
    native,
    places,
    stand_ins,
    storages,
    streams,
    tags,
)
from .devices import current_device, device_count, physical_device
from .eager import run_compiled_code_eagerly
from .gaps import reached_real_gpu
from .generators import drawing_from_seed
from .listening import Listener
from .modes import active, compute_with, suspended
from .native import may_run_ahead
from .pending import Arrival, expect, is_pending, settle, when_ready
from .streams import current_stream

__all__ = [
    "Arrival",
    "Listener",
    "active",
    "compute_with",
    "current_device",
    "current_stream",
    "device_count",
    "device_index",
    "drawing_from_seed",
    "expect",
    "install",
    "is_pending",
    "may_run_ahead",
    "physical_device",
    "reached_real_gpu",
    "settle",
    "start",
    "suspended",
    "when_ready",
]


def install(device_count: int) -> None:
    """Patches torch to show this many GPUs and none of the machine's. Cannot be undone.

    Call it once, before importing libraries that build on torch. Nothing here is per rank, so a
    parent may call it and then fork.
    """
    devices.hide_real_gpus()
    devices.set_node_size(device_count)
    run_compiled_code_eagerly()
    modes.install()
    tags.install()
    if device_count > 0:
        for part in (handlers, cuda_api, streams, generators, storages, native, kernels, stand_ins, gaps):
            part.install()


def start(listener: Listener, device_count: int | None = None) -> None:
    """Makes this process a fresh host of the GPUs, which tells `listener` when it would block."""
    if device_count is not None:
        devices.set_node_size(device_count)
    listening.listener = listener
    devices.reset()
    generators.reset()
    if devices.node_size() > 0:
        modes.turn_on()


def device_index(tensor: torch.Tensor) -> int | None:
    """The GPU that holds the tensor, or None for host memory."""
    where = places.place_of(tensor)
    if where == places.UNKNOWN:  # Made by C++ during the call in progress.
        where = places.call.place
    return where if where >= 0 else None
