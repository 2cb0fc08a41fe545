"""Runs an ordinary torch function: checks where its inputs are, and says where its results are."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from . import autocast, devices, generators, modes, pending, placement
from .modes import Args, Kwargs
from .placement import HOST, MIXED, NO_TENSORS, UNKNOWN, call, common_place, place_new, tensors_in

# Other tensors give these only a shape, indices or values to copy.
_FOLLOW_FIRST_ARGUMENT = frozenset(
    """__getitem__ __setitem__ expand_as index_put index_put_ reshape_as resize_as_ view_as
    _pack_padded_sequence _pad_packed_sequence""".split()
)
_SECOND_RESULT_ON_HOST = frozenset({"_pack_padded_sequence", "_pad_packed_sequence"})

# The host needs values, for the result itself or for its shape.
_BLOCKING = frozenset(
    """__bool__ __complex__ __contains__ __float__ __index__ __int__ _local_scalar_dense allclose
    argwhere bincount equal is_nonzero item masked_select nonzero tolist unique
    unique_consecutive""".split()
)

_RANDOM = frozenset(
    """_sample_dirichlet _standard_gamma alpha_dropout bernoulli binomial cauchy dropout dropout1d
    dropout2d dropout3d exponential feature_alpha_dropout feature_dropout geometric gru
    gumbel_softmax kaiming_uniform log_normal lstm multi_head_attention_forward multinomial
    native_dropout normal poisson rand rand_like randint randint_like randn randn_like random
    randperm rnn_relu rnn_tanh rrelu scaled_dot_product_attention uniform""".split()
)

# Besides the pointwise operators. What is not listed may mix devices, so an error is never false.
_NEED_ONE_DEVICE = frozenset(
    """addbmm addmm baddbmm batch_norm bilinear binary_cross_entropy
    binary_cross_entropy_with_logits bmm cat concat conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d cosine_similarity cross_entropy dot einsum embedding equal
    floordiv gather group_norm index_add index_select kl_div l1_loss layer_norm linear masked_fill
    masked_select matmul mm mse_loss mv nll_loss outer scaled_dot_product_attention scatter
    scatter_add smooth_l1_loss stack truediv""".split()
)


def _needs_one_device(name: str) -> bool:
    stem = name.strip("_")
    reflected_or_in_place = name.startswith(("__r", "__i"))
    for candidate in (stem, stem[1:]) if reflected_or_in_place else (stem,):
        packet = getattr(torch.ops.aten, candidate, None)
        overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
        if candidate in _NEED_ONE_DEVICE or any(torch.Tag.pointwise in o.tags for o in overloads):
            return True
    return False


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8) and placement.place_of(index) >= 0


class Compute:
    """The handler of one function. All that depends only on the function is decided once."""

    def __init__(self, func: Any, name: str) -> None:
        self._name = name
        # Tensor subclasses and modes pass on operators that C++ called, and there "cpu" stands
        # for any device.
        self._is_operator = isinstance(func, torch._ops.OpOverload)
        self._follows_first = name in _FOLLOW_FIRST_ARGUMENT
        self._random = name.rstrip("_") in _RANDOM
        self._may_block = name in _BLOCKING or name in ("__getitem__", "where")

    def __call__(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        place = common_place(args)
        if kwargs:
            if kwargs.get("device") is not None or kwargs.get("pin_memory"):
                return self._on_named_device(func, args, kwargs)
            place = common_place(kwargs.values(), place)
        if place == MIXED:
            return self._on_mixed_places(func, args, kwargs)
        if place == NO_TENSORS:
            place = call.place if self._is_operator else HOST
        result = self._run(place, func, args, kwargs)
        if self._name != "tolist":
            place_new(result, place)
        return result

    def _run(self, place: int, func: Any, args: Args, kwargs: Kwargs) -> Any:
        if self._may_block and self._blocks(args):
            pending.read_on_host(list(tensors_in(args)))
        outer, call.place = call.place, place
        try:
            if place < 0:
                return func(*args, **kwargs)
            if self._random:
                with generators.drawing_on(place, kwargs.get("generator")):
                    return autocast.run(self._name, func, args, kwargs)
            if _is_any_autocast_enabled():
                return autocast.run(self._name, func, args, kwargs)
            return func(*args, **kwargs)
        finally:
            call.place = outer

    def _blocks(self, args: Args) -> bool:
        if self._name == "__getitem__":
            return any(map(_is_mask, tensors_in(args[1:])))
        return self._name != "where" or len(args) == 1

    def _on_named_device(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        kwargs = dict(kwargs)
        pinned = kwargs.pop("pin_memory", False)
        device = kwargs.get("device")
        gpu = None if device is None else devices.gpu_named(device)
        if gpu is not None:
            kwargs["device"] = torch.device("cpu")
        inputs = list(tensors_in(args))
        if gpu is None and self._is_operator:
            place = placement.leading_place(inputs) if inputs else call.place
        else:
            place = HOST if gpu is None else gpu
        with seeing_into(inputs):
            result = self._run(place, func, args, kwargs)
        if not any(result is tensor for tensor in inputs):
            placement.set_place(result, place)
        if pinned:
            result.untyped_storage().hangfuzz_pinned = True
        return result

    def _on_mixed_places(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        tensors = list(tensors_in((*args, *kwargs.values())))
        place = placement.place_of(tensors[0]) if self._follows_first else placement.leading_place(tensors)
        if not self._is_operator:
            self._check_devices(place, tensors)
        with seeing_into(tensors):
            result = self._run(place, func, args, kwargs)
        if self._name in _SECOND_RESULT_ON_HOST:
            placement.set_place(result[1], HOST)
        if self._name.startswith("_foreach_") and isinstance(result, (tuple, list)):
            for made, source in zip(result, tensors, strict=False):
                place_new(made, placement.place_of(source))
        else:
            place_new(result, place)
        return result

    def _check_devices(self, place: int, tensors: list[Tensor]) -> None:
        indexes_host = self._name == "__getitem__" and place == HOST
        if indexes_host and any(placement.place_of(index) >= 0 and index.dim() > 0 for index in tensors[1:]):
            raise RuntimeError(
                "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
            )
        if self._follows_first or place < 0:
            return
        for tensor in tensors:
            other = placement.place_of(tensor)
            if other in (place, UNKNOWN) or placement.is_wrapper(tensor):
                continue
            with torch._C.DisableTorchFunction():
                exempt = tensor.numel() == 0 or (other == HOST and tensor.dim() == 0)
            if not exempt and _needs_one_device(self._name):
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two "
                    f"devices, {placement.describe(place)} and {placement.describe(other)}!"
                )


def seeing_into(tensors: list[Tensor]) -> Any:
    return modes.seeing_operators() if any(map(placement.is_wrapper, tensors)) else nullcontext()
