"""Copies between the host and the GPUs, which are copies here too."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import cuda_streams, devices, pending, placement
from .compute import seeing_into
from .host import host
from .modes import Args, Kwargs
from .placement import HOST, call, place_of

_CPU = torch.device("cpu")


def _wait_for_copy(source: Tensor, target: int, non_blocking: bool) -> None:
    origin = place_of(source)
    if non_blocking or (origin >= 0) == (target >= 0):
        return
    if origin >= 0:
        pending.read_on_host([source])
    else:
        cuda_streams.block_on_current_stream(target)


def _copy_to(tensor: Tensor, place: int, **options: Any) -> Tensor:
    outer, call.place = call.place, place
    try:
        with seeing_into([tensor]):
            result: Tensor = tensor.to(copy=True, **options)
    finally:
        call.place = outer
    placement.set_place(result, place)
    return result


def _return_gradient(result: Tensor, origin: int, position: int) -> None:
    """Makes the gradient of a copy's input cross back to where that input is."""

    def cross_back(gradients: tuple[Any, ...], _: object) -> tuple[Any, ...]:
        moved = list(gradients)
        if moved[position] is not None:
            with torch._C.DisableTorchFunction():
                moved[position] = _copy_to(moved[position], origin)
        return tuple(moved)

    if result.grad_fn is not None:
        result.grad_fn.register_hook(cross_back)


def move(
    tensor: Tensor, place: int, non_blocking: bool = False, copy: bool = False, **options: Any
) -> Tensor:
    """`Tensor.to`, for a place."""
    origin = place_of(tensor)
    if max(origin, HOST) == place:
        with seeing_into([tensor]):
            result: Tensor = tensor.to(copy=copy, **options)
        placement.place_new(result, origin)
        return result
    _wait_for_copy(tensor, place, non_blocking)
    result = _copy_to(tensor, place, **options)
    _return_gradient(result, origin, 0)
    return result


def _place_named(device: Any) -> int | None:
    """None for a device that is neither the host nor a GPU, such as "meta"."""
    gpu = devices.gpu_named(device)
    if gpu is not None:
        return gpu
    return HOST if torch.device(device).type == "cpu" else None


def _place_like(tensor: Tensor) -> int | None:
    return max(place_of(tensor), HOST) if tensor.is_cpu else None


def to(func: Any, args: Args, kwargs: Kwargs) -> Any:
    tensor, *rest = args
    options = dict(kwargs)
    for name in ("other", "tensor"):
        if name in options:
            rest = [options.pop(name)]
    if rest and isinstance(rest[0], Tensor):
        place = _place_like(rest[0])
        rest[0] = rest[0].dtype
    else:
        names_device = rest and (rest[0] is None or isinstance(rest[0], (torch.device, str, int)))
        device = rest.pop(0) if names_device else options.pop("device", None)
        place = _place_like(tensor) if device is None else _place_named(device)
    if place is None:
        with seeing_into([tensor]):
            return func(*args, **kwargs)
    options.update(zip(("dtype", "non_blocking", "copy"), rest, strict=False))
    return move(tensor, place, **options)


def cuda(func: Any, args: Args, kwargs: Kwargs) -> Tensor:
    options = {**dict(zip(("device", "non_blocking"), args[1:], strict=False)), **kwargs}
    device = options.pop("device", None)
    gpu = devices.gpu_named(device)
    if gpu is None:
        raise RuntimeError("Invalid device, must be cuda device")
    return move(args[0], gpu, **options)


def cpu(func: Any, args: Args, kwargs: Kwargs) -> Tensor:
    return move(args[0], HOST, **kwargs)


def type_as(func: Any, args: Args, kwargs: Kwargs) -> Any:
    return to(Tensor.to, args, kwargs)


def copy_(func: Any, args: Args, kwargs: Kwargs) -> Any:
    target = args[0]
    source: Any = args[1] if len(args) > 1 else kwargs.get("other", kwargs.get("src"))
    place = place_of(target)
    crosses = isinstance(source, Tensor) and max(place_of(source), HOST) != max(place, HOST)
    if crosses:
        _wait_for_copy(source, place, args[2] if len(args) > 2 else kwargs.get("non_blocking", False))
    with seeing_into([target, source]):
        result = func(*args, **kwargs)
    if crosses and source.requires_grad and torch.is_grad_enabled() and not target._is_view():
        _return_gradient(result, place_of(source), 1)
    return result


def from_data(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """torch.tensor and its kin, which build on the host and then make a blocking copy."""
    options = dict(kwargs)
    owner = args[:1] if func is Tensor.new_tensor else ()
    rest = args[len(owner) :]
    data = rest[0] if rest else options.pop("data" if "data" in options else "obj")
    pinned = options.pop("pin_memory", False)

    if options.get("device") is not None:
        place = _place_named(options["device"])
    elif owner or isinstance(data, Tensor):
        place = _place_like((*owner, data)[0])
    else:
        place = HOST
    if place is not None and place >= 0:
        options["device"] = _CPU
    if place is not None and isinstance(data, Tensor):
        data = move(data, place)
    elif isinstance(data, (tuple, list)) and (host.jobs or isinstance(_first_leaf(data), Tensor)):
        pending.read_on_host(list(placement.tensors_in(data)))

    result = func(*owner, data, **options)
    if place is None:
        return result
    if place >= 0 and not isinstance(data, Tensor):
        cuda_streams.block_on_current_stream(place)
        if func is not torch.tensor:  # It may share an array's memory.
            result = result.detach().clone().requires_grad_(result.requires_grad)
    placement.place_new(result, place)
    if pinned:
        result.untyped_storage().hangfuzz_pinned = True
    return result


def _first_leaf(data: Any) -> Any:
    while isinstance(data, (tuple, list)) and data:
        data = data[0]
    return data


def pin_memory(func: Any, args: Args, kwargs: Kwargs) -> Tensor:
    tensor: Tensor = args[0]
    if place_of(tensor) >= 0:
        raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    if is_pinned(func, args, kwargs):
        return tensor
    pinned = _copy_to(tensor, HOST)
    with torch._C.DisableTorchFunction():
        for storage in placement.storages_of(pinned):
            storage.hangfuzz_pinned = True
    return pinned


def is_pinned(func: Any, args: Args, kwargs: Kwargs) -> bool:
    with torch._C.DisableTorchFunction():
        return any(storage.hangfuzz_pinned for storage in placement.storages_of(args[0]))
