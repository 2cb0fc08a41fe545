"""Chooses what the function mode does with each torch function."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor
from torch.utils._device import DeviceContext, _device_constructors

from .._base.events import Function, returning
from . import legacy_types, modes, pending, placement, transfers
from .compute import Compute
from .modes import Args, Handler, Kwargs, forward
from .patching import intercept
from .placement import place_in_handler, place_of

# These neither make a storage nor depend on a device, and most calls are to them.
_PASS_THROUGH = frozenset(
    """__hash__ __len__ __set__ __delete__ _set_grad_enabled _has_compatible_shallow_copy_type
    _is_view backward data_ptr dim element_size grad is_complex is_contiguous is_floating_point
    ndimension nelement numel register_hook register_post_accumulate_grad_hook requires_grad_
    size storage_offset stride untyped_storage""".split()
)
_CPU = torch.device("cpu")


@functools.cache
def _gpu_device(index: int) -> torch.device:
    return torch.device("cuda", index)


def _on_gpu(answer: Function) -> Handler:
    """A handler that answers for a GPU tensor, given its index, and leaves the rest to torch."""

    def handler(func: Any, args: Args, kwargs: Kwargs) -> Any:
        place = place_in_handler(args[0])
        return answer(place) if place >= 0 else func(*args, **kwargs)

    return handler


def _grad(func: Any, args: Args, kwargs: Kwargs) -> Any:
    gradient = func(*args)
    if gradient is not None and place_in_handler(gradient) == placement.UNKNOWN:
        placement.set_place(gradient, place_of(args[0]))
    return gradient


def _numpy(func: Any, args: Args, kwargs: Kwargs) -> Any:
    tensor, place = args[0], place_of(args[0])
    if place >= 0:
        if not kwargs.get("force"):
            raise TypeError(
                f"can't convert cuda:{place} device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        tensor = transfers.move(tensor, placement.HOST)
    pending.settle([tensor])
    return func(tensor, *args[1:], **kwargs)


def _repr(func: Any, args: Args, kwargs: Kwargs) -> Any:
    pending.read_on_host(args[:1])
    with modes.active():  # So that the text names the device.
        return torch._tensor_str._str(*args, **kwargs)


def _format(func: Any, args: Args, kwargs: Kwargs) -> Any:
    tensor, spec = args
    pending.read_on_host([tensor])
    if tensor.dim() == 0 and type(tensor) is Tensor:
        return func(tensor, spec)
    with modes.active():
        return object.__format__(tensor, spec)


def _device(func: Any, args: Args, kwargs: Kwargs) -> Any:
    if len(args) == 1 and isinstance(args[0], int):  # A CPU build knows no accelerator.
        return func("cuda", args[0])
    return func(*args, **kwargs)


def _parse_to(func: Any, args: Args, kwargs: Kwargs) -> Any:
    if args and type(args[0]) is int:
        args = (_gpu_device(args[0]), *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs = {**kwargs, "device": _gpu_device(kwargs["device"])}
    device, *rest = func(*args, **kwargs)
    place = placement.leading_place(placement.tensors_in((*args, *kwargs.values())))
    return (_gpu_device(place) if place >= 0 else device, *rest)


_GETTERS: dict[str, Handler] = {
    "device": _on_gpu(_gpu_device),
    "is_cuda": _on_gpu(returning(True)),
    "is_cpu": _on_gpu(returning(False)),
    "grad": _grad,
    "_grad": _grad,
}

_FUNCTIONS: dict[str, Handler] = {
    "__array__": _numpy,
    "__format__": _format,
    "__repr__": _repr,
    "_parse_to": _parse_to,
    "as_tensor": transfers.from_data,
    "asarray": transfers.from_data,
    "copy_": transfers.copy_,
    "cpu": transfers.cpu,
    "cuda": transfers.cuda,
    "device": _device,
    "get_device": _on_gpu(int),
    "is_pinned": transfers.is_pinned,
    "new_tensor": transfers.from_data,
    "numpy": _numpy,
    "pin_memory": transfers.pin_memory,
    "tensor": transfers.from_data,
    "to": transfers.to,
    "type": legacy_types.tensor_type,
    "type_as": transfers.type_as,
}


def _attention(compute: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
    # The script may have allowed only kernels that the host lacks.
    allowed = torch._C._get_math_sdp_enabled()
    torch._C._set_sdp_use_math(True)
    try:
        return compute(func, args, kwargs)
    finally:
        torch._C._set_sdp_use_math(allowed)


def _one_hot(compute: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
    # Only the host's version reads the labels to check them, which must not block a GPU's host.
    classes = args[1] if len(args) > 1 else kwargs.get("num_classes", -1)
    if args and classes > 0 and pending.is_pending(args[0]):
        return compute(
            lambda labels: (labels.unsqueeze(-1) == torch.arange(classes, device=_CPU)).long(), args[:1], {}
        )
    return compute(func, args, kwargs)


def _index(compute: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
    # A view, which shares its place. A data set makes one for each sample.
    is_view = type(args[0]) is Tensor and type(args[1]) is int and args[0].layout is torch.strided
    return func(*args) if is_view else compute(func, args, kwargs)


def _histogram(compute: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
    # Only a GPU's version counts integers, as routers of experts have it do.
    if args and place_of(args[0]) >= 0 and not args[0].is_floating_point() and "out" not in kwargs:
        return compute(lambda x: func(x.double(), *args[1:], **kwargs).to(x.dtype), args[:1], {})
    return compute(func, args, kwargs)


def _operator(compute: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
    # Unlike torch's functions, a library's own operator may take its device by position.
    args = tuple(_CPU if type(arg) is torch.device and arg.type == "cuda" else arg for arg in args)
    return compute(func, args, kwargs)


_AROUND_COMPUTE: dict[str, Function] = {
    "__getitem__": _index,
    "histc": _histogram,
    "multi_head_attention_forward": _attention,
    "one_hot": _one_hot,
    "scaled_dot_product_attention": _attention,
}


def _choose(func: Any) -> Handler:
    if isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        packet: Any = getattr(func, "overloadpacket", func)
        namespace, name = packet._qualified_op_name.split("::")
        return forward if namespace == "profiler" else functools.partial(_operator, Compute(func, name))
    name = getattr(func, "__name__", "")
    if name == "__get__":
        return _GETTERS.get(getattr(func.__self__, "__name__", ""), forward)
    if name in _PASS_THROUGH:
        return forward
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    if name in _AROUND_COMPUTE:
        return functools.partial(_AROUND_COMPUTE[name], Compute(func, name))
    return Compute(func, name)


def _apply_default_device(
    proceed: Function, mode: DeviceContext, func: Any, types: Any, args: Args = (), kwargs: Any = None
) -> Any:
    # set_default_device puts this mode beneath ours, where what it adds would reach the driver.
    kwargs = kwargs or {}
    adds_device = func in _device_constructors() and kwargs.get("device") is None
    if adds_device and mode.device.type == "cuda" and not modes.function_mode_is_on():
        return modes.handlers[func](func, args, {**kwargs, "device": mode.device})
    return proceed(mode, func, types, args, kwargs)


def install() -> None:
    modes.handlers.choose_by(_choose)
    legacy_types.install()
    intercept("torch.utils._device:DeviceContext.__torch_function__", _apply_default_device)
