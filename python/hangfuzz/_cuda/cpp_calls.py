"""The doors between Python and torch's C++ that the function mode does not see."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from .._base.events import Function
from .._hooks.autograd import BACKWARD
from . import devices, modes, placement
from .host import host
from .patching import intercept
from .placement import UNKNOWN, call, leading_place, tensors_in


class _Reading(threading.local):
    results_directly = False


_reading = _Reading()


def may_run_ahead() -> bool:
    """False while C++ that reads a collective's result is running. A real host blocks there too."""
    return not _reading.results_directly


@contextmanager
def _working_on(place: int, *, reads_results: bool = False) -> Iterator[None]:
    outer = call.place, _reading.results_directly
    call.place, _reading.results_directly = place, reads_results
    try:
        yield
    finally:
        call.place, _reading.results_directly = outer


def _run_backward(proceed: Function, outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
    for output, gradient in zip(outputs, gradients or (), strict=False):
        if isinstance(output, Tensor):
            placement.place_new(gradient, placement.place_of(output))
    place = leading_place(tensors_in((outputs, gradients)))
    previous = devices.exchange_device(place)  # Autograd's thread for a GPU has it current.
    try:
        with _working_on(place), modes.active(), modes.seeing_operators():
            return proceed(outputs, gradients, *args, **kwargs)
    finally:
        devices.exchange_device(previous)


def _make_gradients(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    with modes.active():
        return proceed(*args, **kwargs)


def _push_saved_tensor_hooks(proceed: Function, pack: Function, unpack: Function) -> None:
    def pack_in_view(tensor: Tensor) -> Any:
        placement.place_new(tensor, call.place)  # An output is packed before its call returns.
        with modes.active():
            return pack(tensor)

    pack_in_view.__dict__ = getattr(pack, "__dict__", {})
    proceed(pack_in_view, unpack)


def _run_native(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    """For C++ that works where its arguments are."""
    place = leading_place(tensors_in((*args, *kwargs.values())))
    with _working_on(place), modes.seeing_operators(), torch._C.DisableTorchFunction():
        result = proceed(*args, **kwargs)
    placement.place_new(result, place)
    return result


def _verify_parameters(proceed: Function, group: Any, tensors: Any, *rest: Any) -> Any:
    with _working_on(leading_place(tensors), reads_results=True):
        return proceed(group, tensors, *rest)


def _make_reducer(proceed: Function, reducer: Any, params: Any, *args: Any, **kwargs: Any) -> None:
    host.reducer_places[id(reducer)] = leading_place(params)
    _call_reducer(proceed, reducer, params, *args, **kwargs)


def _call_reducer(proceed: Function, reducer: Any, *args: Any, **kwargs: Any) -> Any:
    place = host.reducer_places.get(id(reducer), UNKNOWN)
    with _working_on(place), modes.seeing_operators():
        result = proceed(reducer, *args, **kwargs)
    placement.place_new(result, place)
    return result


def _rebuild_buckets(proceed: Function, reducer: Any) -> Any:
    with _working_on(host.reducer_places.get(id(reducer), UNKNOWN), reads_results=True):
        if not host.jobs:
            return proceed(reducer)
        with modes.seeing_operators():
            return proceed(reducer)


def _bucket_contents(proceed: Function, bucket: Any) -> Any:
    contents = proceed(bucket)
    placement.place_new(contents, leading_place(bucket.parameters()))
    return contents


def _add_callback(proceed: Function, future: Any, callback: Function) -> Any:
    def in_view(completed: Any) -> Any:
        with modes.active():
            return callback(completed)

    return proceed(future, in_view)


def _group_by_device(proceed: Function, lists: Sequence[Any], with_indices: bool = False) -> Any:
    by_place: dict[int, list[int]] = {}
    for index, tensor in enumerate(lists[0] if lists else ()):
        by_place.setdefault(max(placement.place_of(tensor), placement.HOST), []).append(index)
    if not by_place:
        return proceed(lists, with_indices)
    groups = {}
    for place, chosen in by_place.items():
        part = [[tensors[i] for i in chosen] if tensors else [] for tensors in lists]
        for (device, dtype), (grouped, indices) in proceed(part, with_indices).items():
            key = torch.device("cuda", place) if place >= 0 else device
            groups[key, dtype] = grouped, [chosen[i] for i in indices]
    return groups


def _make_wrapper_subclass(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    gpu = None if kwargs.get("device") is None else devices.gpu_named(kwargs["device"])
    if gpu is None:
        return proceed(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        wrapper = proceed(*args, **{**kwargs, "device": "cpu"})
        wrapper.untyped_storage().hangfuzz_place = gpu
    return wrapper


def _run_unseen(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return proceed(*args, **kwargs)


_C10D = "torch._C._distributed_c10d"
_SUBSCRIBERS: dict[str, Function] = {
    "torch.autograd:_make_grads": _make_gradients,
    "torch._C._autograd:_push_saved_tensors_default_hooks": _push_saved_tensor_hooks,
    "torch._C:_group_tensors_by_device_and_dtype": _group_by_device,
    "torch._C:ScriptFunction.__call__": _run_native,
    "torch._C:ScriptMethod.__call__": _run_native,
    "torch._C:Future.then": _add_callback,
    "torch._C:Future.add_done_callback": _add_callback,
    "torch:Tensor._make_wrapper_subclass": _make_wrapper_subclass,
    # Autograd asks the driver about a fake CUDA tensor.
    "torch._subclasses.fake_tensor:FakeTensorConverter.from_real_tensor": _run_unseen,
    # A function mode is handed the operator without its dispatch key, and DTensor would loop.
    "torch._ops:OpOverload.decompose": _run_unseen,
    "torch.distributed:_verify_params_across_processes": _verify_parameters,
    "torch.distributed:_broadcast_coalesced": _run_native,
    f"{_C10D}:Reducer.__init__": _make_reducer,
    f"{_C10D}:Reducer._rebuild_buckets": _rebuild_buckets,
    f"{_C10D}:Reducer._delay_all_reduce": _call_reducer,
    f"{_C10D}:Reducer._get_local_used_map": _call_reducer,
    f"{_C10D}:Reducer._get_zeros_like_grad_buckets": _call_reducer,
    f"{_C10D}:Reducer._run_allreduce_hook": _call_reducer,
    f"{_C10D}:Reducer._run_comm_hook": _call_reducer,
    f"{_C10D}:GradBucket.buffer": _bucket_contents,
    f"{_C10D}:GradBucket.gradients": _bucket_contents,
}


def install() -> None:
    BACKWARD.subscribe(_run_backward)
    intercept(f"{_C10D}:Reducer._finalize_backward_manual", _call_reducer, since=(2, 16))
    for target, subscriber in _SUBSCRIBERS.items():
        intercept(target, subscriber)
