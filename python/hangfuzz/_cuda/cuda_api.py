"""The parts of torch.cuda and torch.accelerator that ask the driver about devices and memory."""

from __future__ import annotations

import uuid
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
import torch.cuda.nccl

from .._base.events import Function, returning
from .._hooks.interpreter import COUNT_GPUS
from . import devices
from .patching import intercept, replace, supply

_TOTAL_BYTES = 80 << 30
_USED_BYTES = 2 << 20  # Not measured; above zero, since scripts divide by it.


@dataclass(frozen=True)
class DeviceProperties:
    uuid: uuid.UUID
    pci_bus_id: int
    name: str = "hangfuzz simulated GPU"
    major: int = 8
    minor: int = 0
    total_memory: int = _TOTAL_BYTES
    multi_processor_count: int = 108
    max_threads_per_multi_processor: int = 2048
    max_threads_per_block: int = 1024
    shared_memory_per_block: int = 48 << 10
    shared_memory_per_block_optin: int = 163 << 10
    shared_memory_per_multiprocessor: int = 164 << 10
    clock_rate: int = 1_410_000
    memory_clock_rate: int = 1_593_000
    memory_bus_width: int = 5120
    regs_per_multiprocessor: int = 65536
    warp_size: int = 32
    L2_cache_size: int = 40 << 20
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0
    gcnArchName: str = ""


def _properties(index: int) -> DeviceProperties:
    number = devices.physical_device(index)
    return DeviceProperties(uuid=uuid.UUID(int=number), pci_bus_id=number)


def _memory_stats(index: int) -> dict[str, Any]:
    def pools(amount: int) -> dict[str, dict[str, int]]:
        stat = {"current": amount, "peak": amount, "allocated": amount, "freed": 0}
        return {"all": stat, "large_pool": stat, "small_pool": dict.fromkeys(stat, 0)}

    sizes = ("allocated", "reserved", "active", "requested", "inactive_split")
    counts = ("allocation", "segment", "active", "inactive_split")
    events = ("alloc_retries", "ooms", "sync_all_streams", "device_alloc", "device_free")
    return {
        **{f"{name}_bytes": pools(_USED_BYTES) for name in sizes},
        **{name: pools(1) for name in counts},
        **{f"num_{name}": 0 for name in events},
        "max_split_size": -1,
        "oversize_allocations": pools(0)["all"],
        "oversize_segments": pools(0)["all"],
    }


def _set_device(device: Any) -> None:
    devices.exchange_device(torch.cuda._utils._get_device_index(device))


def _install_devices() -> None:
    nothing = returning(None)
    replace(
        "torch.cuda:",
        ("torch.cuda.random", "torch.cuda.memory"),
        _lazy_init=nothing,
        _lazy_call=lambda action, **_: action(),
        current_device=devices.current_device,
    )
    COUNT_GPUS.redirect(devices.device_count)
    replace("torch.cuda.random:", device_count=devices.device_count)
    supply(torch.cuda, _get_device_properties=_properties)
    replace(
        "torch.cuda:",
        _initialized=True,
        _is_in_bad_fork=returning(False),
        is_initialized=devices.in_use,
        is_available=lambda: devices.device_count() > 0,
        set_device=_set_device,
        _exchange_device=devices.exchange_device,
        _maybe_exchange_device=devices.exchange_device,
        can_device_access_peer=returning(True),
        get_arch_list=returning(["sm_80"]),
        get_sync_debug_mode=returning(0),
        set_sync_debug_mode=nothing,
        ipc_collect=nothing,
        _sleep=nothing,
    )
    sensors = ("utilization", "memory_usage", "temperature", "power_draw", "clock_rate")
    supply(torch.cuda, **dict.fromkeys(sensors, returning(0)))
    supply(
        torch._C,
        _get_accelerator=returning(torch.device("cuda")),
        _accelerator_getAccelerator=returning(torch.device("cuda")),
        _accelerator_deviceCount=devices.device_count,
        _accelerator_getDeviceIndex=devices.current_device,
        _accelerator_setDeviceIndex=devices.exchange_device,
        _accelerator_exchangeDevice=devices.exchange_device,
        _accelerator_maybeExchangeDevice=devices.exchange_device,
        _cuda_getDevice=devices.current_device,
        _cuda_setDevice=devices.exchange_device,
    )


def _install_memory() -> None:
    free_and_total = returning((_TOTAL_BYTES - _USED_BYTES, _TOTAL_BYTES))
    ignored = """
        _cuda_emptyCache _cuda_resetAccumulatedMemoryStats _cuda_resetPeakMemoryStats
        _cuda_resetAccumulatedHostMemoryStats _cuda_resetPeakHostMemoryStats _host_emptyCache
        _cuda_setMemoryFraction _cuda_record_memory_history _cuda_record_memory_history_legacy
        _cuda_cudaCachingAllocator_set_allocator_settings _cuda_clearCublasWorkspaces
        _accelerator_emptyCache _accelerator_emptyHostCache _accelerator_resetAccumulatedStats
        _accelerator_resetPeakStats""".split()
    supply(
        torch._C,
        **dict.fromkeys(ignored, returning(None)),
        _cuda_memoryStats=_memory_stats,
        _cuda_hostMemoryStats=dict,
        _cuda_getMemoryFraction=returning(1.0),
        _cuda_getAllocatorBackend=returning("native"),
        _cuda_memorySnapshot=lambda *_: {"segments": [], "device_traces": []},
        _accelerator_isAllocatorInitialized=returning(True),
        _accelerator_getDeviceStats=_memory_stats,
        _accelerator_getMemoryInfo=free_and_total,
    )
    succeeding = ("cudaHostRegister", "cudaHostUnregister", "cudaProfilerStart", "cudaProfilerStop")
    runtime = SimpleNamespace(
        **dict.fromkeys(succeeding, returning(0)),
        cudaMemGetInfo=free_and_total,
        cudaError=SimpleNamespace(success=0),
    )
    replace("torch.cuda:", ("torch.cuda.profiler",), cudart=returning(runtime))
    supply(torch.cuda, _cudart=runtime, device_memory_used=returning(_USED_BYTES))


def _profile_the_host(proceed: Function, profiler: Any, *args: Any, **options: Any) -> None:
    options.pop("use_cuda", None)
    proceed(profiler, *args, **{**options, "use_device": None, "use_cpu": True})


def _install_libraries() -> None:
    intercept("torch.autograd.profiler:profile.__init__", _profile_the_host)
    supply(torch.backends.cudnn.m, is_acceptable=returning(False))  # type: ignore[attr-defined]
    if torch.version.cuda is None:  # A CPU build lacks what follows.
        supply(torch.version, cuda="12.8")
        supply(torch.backends.cuda, is_built=returning(True))
        supply(torch.cuda.nccl, version=returning((2, 28, 0)))
        ranges = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")
        supply(torch.cuda.nvtx, _nvtx=SimpleNamespace(**dict.fromkeys(ranges, returning(0))))


def install() -> None:
    _install_devices()
    _install_memory()
    _install_libraries()
