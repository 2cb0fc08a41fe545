"""The doors between Python and torch's C++ that the function mode does not see."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import GradBucket, Reducer
from torch._subclasses.fake_tensor import FakeTensorConverter

from .._script.patching import Function, define, wrap
from . import devices, modes, pending, places
from .places import UNKNOWN, call, leading_place, tensors_in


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


def _run_backward(original: Function, outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
    for output, gradient in zip(outputs, gradients or (), strict=False):
        if isinstance(output, Tensor):
            places.place_new(gradient, places.place_of(output))
    place = leading_place(tensors_in((outputs, gradients)))
    previous = devices.exchange_device(place)  # Autograd's thread for a GPU has it current.
    try:
        with _working_on(place), modes.active(), modes.seeing_operators():
            return original(outputs, gradients, *args, **kwargs)
    finally:
        devices.exchange_device(previous)


def _make_gradients(original: Function, *args: Any, **kwargs: Any) -> Any:
    with modes.active():
        return original(*args, **kwargs)


def _push_saved_tensor_hooks(original: Function, pack: Function, unpack: Function) -> None:
    def pack_in_view(tensor: Tensor) -> Any:
        places.place_new(tensor, call.place)  # An output is packed before its call returns.
        with modes.active():
            return pack(tensor)

    pack_in_view.__dict__ = getattr(pack, "__dict__", {})
    original(pack_in_view, unpack)


def _run_native(original: Function, *args: Any, **kwargs: Any) -> Any:
    """For C++ that works where its arguments are."""
    place = leading_place(tensors_in((*args, *kwargs.values())))
    with _working_on(place), modes.seeing_operators(), torch._C.DisableTorchFunction():
        result = original(*args, **kwargs)
    places.place_new(result, place)
    return result


def _verify_parameters(original: Function, group: Any, tensors: Any, *rest: Any) -> Any:
    with _working_on(leading_place(tensors), reads_results=True):
        return original(group, tensors, *rest)


# A reducer takes no attributes or weak references. Its address is reused only by a new reducer.
_reducer_places: dict[int, int] = {}


def _make_reducer(original: Function, reducer: Any, params: Any, *args: Any, **kwargs: Any) -> None:
    _reducer_places[id(reducer)] = leading_place(params)
    _call_reducer(original, reducer, params, *args, **kwargs)


def _call_reducer(original: Function, reducer: Any, *args: Any, **kwargs: Any) -> Any:
    place = _reducer_places.get(id(reducer), UNKNOWN)
    with _working_on(place), modes.seeing_operators():
        result = original(reducer, *args, **kwargs)
    places.place_new(result, place)
    return result


def _rebuild_buckets(original: Function, reducer: Any) -> Any:
    with _working_on(_reducer_places.get(id(reducer), UNKNOWN), reads_results=True):
        if not pending.jobs:
            return original(reducer)
        with modes.seeing_operators():
            return original(reducer)


def _bucket_contents(original: Function, bucket: Any) -> Any:
    contents = original(bucket)
    places.place_new(contents, leading_place(bucket.parameters()))
    return contents


def _add_callback(original: Function, future: Any, callback: Function) -> Any:
    def in_view(completed: Any) -> Any:
        with modes.active():
            return callback(completed)

    return original(future, in_view)


def _group_by_device(original: Function, lists: Sequence[Any], with_indices: bool = False) -> Any:
    by_place: dict[int, list[int]] = {}
    for index, tensor in enumerate(lists[0] if lists else ()):
        by_place.setdefault(max(places.place_of(tensor), places.HOST), []).append(index)
    if not by_place:
        return original(lists, with_indices)
    groups = {}
    for place, chosen in by_place.items():
        part = [[tensors[i] for i in chosen] if tensors else [] for tensors in lists]
        for (device, dtype), (grouped, indices) in original(part, with_indices).items():
            key = torch.device("cuda", place) if place >= 0 else device
            groups[key, dtype] = grouped, [chosen[i] for i in indices]
    return groups


def _make_wrapper_subclass(original: Function, *args: Any, **kwargs: Any) -> Any:
    gpu = None if kwargs.get("device") is None else devices.gpu_named(kwargs["device"])
    if gpu is None:
        return original(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        wrapper = original(*args, **{**kwargs, "device": "cpu"})
        wrapper.untyped_storage().hangfuzz_place = gpu
    return wrapper


def _run_unseen(original: Function, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return original(*args, **kwargs)


def _install_ddp() -> None:
    wrap(dist, "_verify_params_across_processes", _verify_parameters)
    wrap(dist, "_broadcast_coalesced", _run_native)
    wrap(Reducer, "__init__", _make_reducer)
    wrap(Reducer, "_rebuild_buckets", _rebuild_buckets)
    for name in (
        "_delay_all_reduce",
        "_finalize_backward_manual",
        "_get_local_used_map",
        "_get_zeros_like_grad_buckets",
        "_run_allreduce_hook",
        "_run_comm_hook",
    ):
        wrap(Reducer, name, _call_reducer)
    for name in ("buffer", "gradients"):
        wrap(GradBucket, name, _bucket_contents)


def install() -> None:
    wrap(torch.autograd, "_engine_run_backward", _run_backward)
    wrap(torch.autograd, "_make_grads", _make_gradients)
    wrap(torch._C._autograd, "_push_saved_tensors_default_hooks", _push_saved_tensor_hooks)
    wrap(torch._C, "_group_tensors_by_device_and_dtype", _group_by_device)
    for scripted in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        wrap(scripted, "__call__", _run_native)
    for name in ("then", "add_done_callback"):
        wrap(torch._C.Future, name, _add_callback)
    wrap(Tensor, "_make_wrapper_subclass", _make_wrapper_subclass)
    define(Tensor, _make_wrapper_subclass=staticmethod(Tensor._make_wrapper_subclass))
    # Autograd asks the driver about a fake CUDA tensor.
    wrap(FakeTensorConverter, "from_real_tensor", _run_unseen)
    # A function mode is handed the operator without its dispatch key, and DTensor would loop.
    wrap(torch._ops.OpOverload, "decompose", _run_unseen)
    _install_ddp()
