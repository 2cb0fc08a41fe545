"""Turns the tensors of each of torch's collectives into calls, for groups and their back ends alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from .. import _cuda
from .._rank import wire
from .._rank.payloads import Call
from . import imitation
from .links import AnySourceWork, Link, Misuse
from .operations import HOST
from .options import Options, bind
from .rejections import refuse
from .work import Work

Links = Mapping[str, Link]  # By the type of device that each serves.
Tensors = Tensor | Sequence[Tensor]

_REDUCTIONS = {
    "SUM": "sum",
    "PREMUL_SUM": "sum",
    "AVG": "avg",
    "PRODUCT": "product",
    "MIN": "min",
    "MAX": "max",
    "BAND": "bit_and",
    "BOR": "bit_or",
    "BXOR": "bit_xor",
}


def _only(tensors: Tensors) -> Tensor:
    if isinstance(tensors, Tensor):
        return _plain(tensors)
    if len(tensors) != 1:
        wire.unsupported("a call with several tensors for each rank is not simulated")
    return _plain(tensors[0])


def _plain(tensor: Tensor) -> Tensor:
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        return tensor.wait()  # type: ignore[attr-defined, no-any-return]
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        wire.unsupported(f"a collective on a {type(tensor).__name__} is not simulated")
    return tensor


def _parts(tensors: Sequence[Any]) -> list[Tensor]:
    """A tensor for each member, given as a list or as a list that holds that list."""
    return [
        _plain(tensor) for tensor in (tensors[0] if tensors and isinstance(tensors[0], list) else tensors)
    ]


def _reduction_name(options: Options) -> str:
    return str(getattr(options.reduction, "op", options.reduction).name)


def _reduction(options: Options, inputs: Sequence[Tensor]) -> tuple[str, Sequence[Tensor]]:
    """The engine's name for a reduction, and the inputs as they enter it."""
    name = _reduction_name(options)
    if name == "PREMUL_SUM":
        with _cuda.active():  # The product may have to wait for a collective, or for a graph's replay.
            inputs = [tensor * options.reduction.__getstate__()[1] for tensor in inputs]
    return _REDUCTIONS[name], inputs


def _check_count(op: str, side: str, found: int, needed: int) -> None:
    if found != needed:
        raise Misuse(f"{op}: the {side} has {found} elements, but needs {needed}")


def link_for(links: Links, device_type: str) -> Link:
    if device_type not in links:
        raise Misuse(f"No backend type associated with device type {device_type}")
    return links[device_type]


def _route(links: Links, tensor: Tensor) -> tuple[Link, int]:
    index = _cuda.device_index(tensor)
    return link_for(links, "cpu" if index is None else "cuda"), HOST if index is None else index


def _run(
    links: Links,
    op: str,
    operands: Sequence[Tensor],
    options: Options,
    results: Sequence[Tensor],
    calls: Callable[[Link], Sequence[Call]],
    inputs: Sequence[Tensor] = (),
) -> Work:
    """`op`, `operands` and `inputs` are as in rejections.Attempt: the tensor, and then the others."""
    link, device = _route(links, operands[0])
    reduction = _reduction_name(options) if "reduce" in op else ""
    link.check(op, operands[0], operands[1:], reduction=reduction, inputs=inputs)
    with _cuda.suspended():
        made = calls(link)
    return link.run(made, device, options, results)


def _join(works: Sequence[Work]) -> Work:
    operations = [operation for part in works for operation in part.operations]
    results = [tensor for part in works for tensor in part.result()]
    return Work(operations, results, clock=works[0].clock if works else None)


def _broadcast_call(link: Link, source: Tensor, target: Tensor, root: int) -> Call:
    is_root = root == link.index
    outputs = [] if is_root and source is target else [target]
    return link.call("broadcast", [source] if is_root else [], outputs, count=target.numel(), peer=root)


def _reduce_call(link: Link, source: Tensor, target: Tensor, root: int, options: Options) -> Call:
    reduction, inputs = _reduction(options, [source])
    outputs = [target] if root == link.index else []
    return link.call("reduce", inputs, outputs, count=source.numel(), reduction=reduction, peer=root)


def _gather_call(link: Link, op: str, outputs: Sequence[Tensor], tensor: Tensor, **fields: Any) -> Call:
    if outputs:
        _check_count(op, "output", sum(part.numel() for part in outputs), tensor.numel() * link.size)
    return link.call(op, [tensor], outputs, count=tensor.numel(), **fields)


def _begin_alike(parts: Sequence[Tensor]) -> bool:
    """Whether the first two lie at one address, as in `[tensor] * size`."""
    places = {(part.untyped_storage()._cdata, part.storage_offset()) for part in parts[:2]}
    return len(places) < len(parts[:2])


def _parts_on_root(links: Links, tensors: Sequence[Any], options: Options) -> list[Tensor]:
    return _parts(tensors) if options.root == next(iter(links.values())).index else []


def _all_reduce(links: Links, tensors: Tensors, options: Options) -> Work:
    tensor = _only(tensors)
    link, device = _route(links, tensor)
    link.check("all_reduce", tensor, reduction=_reduction_name(options))
    with _cuda.suspended():
        sparse, count = tensor.is_sparse, tensor.numel()
    dense = tensor.to_dense() if sparse else tensor
    reduction, inputs = _reduction(options, [dense])
    with _cuda.suspended():
        call = link.call("all_reduce", inputs, [dense], count=count, reduction=reduction)

    def make_sparse() -> None:
        tensor.copy_(dense.to_sparse(tensor.sparse_dim()))

    return link.run([call], device, options, [tensor], make_sparse if sparse else None)


def _broadcast(links: Links, tensors: Tensors, options: Options) -> Work:
    tensor = _only(tensors)
    return _run(
        links,
        "broadcast",
        [tensor],
        options,
        [tensor],
        lambda link: [_broadcast_call(link, tensor, tensor, options.root)],
    )


def _reduce(links: Links, tensors: Tensors, options: Options) -> Work:
    tensor, root = _only(tensors), options.root
    return _run(
        links,
        "reduce",
        [tensor],
        options,
        [tensor],
        lambda link: [_reduce_call(link, tensor, tensor, root, options)],
    )


def _all_gather(links: Links, outputs: Sequence[Any], inputs: Tensors, options: Options) -> Work:
    tensor, parts = _only(inputs), _parts(outputs)

    def calls(link: Link) -> list[Call]:
        _check_count("all_gather", "output list", len(parts), link.size)
        if len({part.numel() for part in parts}) == 1:
            listed = not (link.rules.lists_pair_with_flat_forms or _begin_alike(parts))
            return [_gather_call(link, "all_gather", parts, tensor, listed=listed)]
        _check_count("all_gather", "input", tensor.numel(), parts[link.index].numel())
        return [_broadcast_call(link, tensor, part, root) for root, part in enumerate(parts)]

    return _run(links, "all_gather", [tensor, *parts], options, parts, calls)


def _all_gather_single(links: Links, output: Tensor, input: Tensor, options: Options) -> Work:
    whole, tensor = _plain(output), _plain(input)
    return _run(
        links,
        "all_gather_into_tensor",
        [tensor, whole],
        options,
        [whole],
        lambda link: [_gather_call(link, "all_gather", [whole], tensor)],
    )


def _gather(
    links: Links, outputs: Sequence[Any], inputs: Tensors, options: Options, op: str = "gather"
) -> Work:
    tensor, parts, root = _only(inputs), _parts_on_root(links, outputs, options), options.root
    return _run(
        links,
        op,
        [tensor, *parts],
        options,
        parts,
        lambda link: [_gather_call(link, "gather", parts, tensor, peer=root)],
    )


def _gather_single(links: Links, output: Tensor, input: Tensor, options: Options) -> Work:
    return _gather(links, [output], input, options, "gather_into_tensor")


def _scatter(links: Links, outputs: Tensors, inputs: Sequence[Any], options: Options) -> Work:
    tensor, parts = _only(outputs), _parts_on_root(links, inputs, options)

    def calls(link: Link) -> list[Call]:
        if options.root == link.index:
            _check_count("scatter", "input list", len(parts), link.size)
        for part in parts:
            _check_count("scatter", "input", part.numel(), tensor.numel())
        return [link.call("scatter", parts, [tensor], count=tensor.numel(), peer=options.root)]

    return _run(links, "scatter", [tensor, *parts], options, [tensor], calls)


def _reduce_scatter(
    links: Links, outputs: Tensors, inputs: Sequence[Any], options: Options, op: str = "reduce_scatter"
) -> Work:
    tensor, parts = _only(outputs), _parts(inputs)

    def calls(link: Link) -> list[Call]:
        if len({part.numel() for part in parts}) > 1:
            _check_count("reduce_scatter", "output", tensor.numel(), parts[link.index].numel())
            return [_reduce_call(link, part, tensor, root, options) for root, part in enumerate(parts)]
        total = sum(part.numel() for part in parts)
        _check_count("reduce_scatter", "input", total, tensor.numel() * link.size)
        reduction, scaled = _reduction(options, parts)
        listed = op == "reduce_scatter" and not link.rules.lists_pair_with_flat_forms
        return [
            link.call(
                "reduce_scatter", scaled, [tensor], count=tensor.numel(), reduction=reduction, listed=listed
            )
        ]

    return _run(links, op, [tensor, *parts], options, [tensor], calls)


def _reduce_scatter_single(links: Links, output: Tensor, input: Tensor, options: Options) -> Work:
    return _reduce_scatter(links, output, [input], options, "reduce_scatter_tensor")


def _all_to_all(links: Links, outputs: Sequence[Tensor], inputs: Sequence[Tensor], options: Options) -> Work:
    sources, targets = _parts(inputs), _parts(outputs)

    def calls(link: Link) -> list[Call]:
        for side, parts in (("input list", sources), ("output list", targets)):
            _check_count("all_to_all", side, len(parts), link.size)
        return [link.call("all_to_all", sources, targets, splits=[t.numel() for t in (*sources, *targets)])]

    return _run(links, "all_to_all", [sources[0], *targets], options, targets, calls, sources)


def _all_to_all_single(
    links: Links,
    output: Tensor,
    input: Tensor,
    output_splits: list[int],
    input_splits: list[int],
    options: Options,
) -> Work:
    source, target = _plain(input), _plain(output)

    def elements(tensor: Tensor, rows: list[int], members: int) -> list[int]:
        if not rows and len(tensor) % members:
            raise refuse(RuntimeError("Tensor's dim 0 does not divide equally across group size"))
        rows = rows or [len(tensor) // members] * members
        if len(rows) != members:
            raise refuse(RuntimeError("Number of tensor splits not equal to group size"))
        if sum(rows) != len(tensor) or min(rows) < 0:
            raise refuse(RuntimeError("Split sizes doesn't match total dim 0 size"))
        return [count * math.prod(tensor.shape[1:]) for count in rows]

    def calls(link: Link) -> list[Call]:
        splits = elements(source, input_splits, link.size) + elements(target, output_splits, link.size)
        return [link.call("all_to_all", [source], [target], splits=splits)]

    return _run(links, "all_to_all_single", [source, target], options, [target], calls)


def _coalesced(collective: Callable[..., Work]) -> Callable[..., Work]:
    """Takes a list in the place of each of the collective's tensors."""

    def for_each(links: Links, *lists: Sequence[Any], options: Options) -> Work:
        return _join([collective(links, *operands, options) for operands in zip(*lists, strict=True)])

    return for_each


def _all_gather_coalesced(
    links: Links, outputs: list[list[Tensor]], inputs: list[Tensor], options: Options
) -> Work:
    by_input = [list(parts) for parts in zip(*outputs, strict=True)]
    return _coalesced(_all_gather)(links, by_input, inputs, options=options)


def _transfer(op: str) -> Callable[..., Work]:
    def transfer(links: Links, tensors: Tensors, peer: int, tag: int, options: Options) -> Work:
        tensor = _only(tensors)
        link, device = _route(links, tensor)
        return link.transfer(op, tensor, device, peer, tag)

    return transfer


def _recv_anysource(links: Links, tensors: Tensors, tag: int, options: Options) -> Work:
    link, _ = _route(links, _only(tensors))
    if link.is_nccl:
        raise Misuse("ProcessGroupNCCL does not support recvAnysource")
    return AnySourceWork(link, _only(tensors), tag)


def _barrier(links: Links, options: Options) -> Work:
    devices = options.device_ids
    names_gpu = bool(devices) or (options.device is not None and options.device.type == "cuda")
    wants_gpu = names_gpu or any(link.bound != HOST for link in links.values())
    link = links.get("cuda" if wants_gpu else "cpu") or next(iter(links.values()))
    named = devices[0] if devices and link.is_nccl else HOST
    device = link.bound if link.rules.binds_every_group or named == HOST else named
    if link.bound not in (HOST, device):
        raise Misuse(f"Tensor found on device cuda:{device} but backend constrained to cuda:{link.bound}")
    return link.run([link.call("barrier", [], [])], device, options)


# By torch's names for them, in any release.
_COLLECTIVES: Mapping[tuple[str, ...], Callable[..., Work]] = {
    ("allreduce", "allreduce_sparse"): _all_reduce,
    ("allreduce_coalesced",): _coalesced(_all_reduce),
    ("broadcast",): _broadcast,
    ("reduce",): _reduce,
    ("allgather",): _all_gather,
    ("allgather_coalesced",): _all_gather_coalesced,
    ("all_gather_single", "_allgather_base"): _all_gather_single,
    ("all_gather_single_coalesced", "allgather_into_tensor_coalesced"): _coalesced(_all_gather_single),
    ("gather",): _gather,
    ("gather_single", "gather_into_tensor"): _gather_single,
    ("scatter",): _scatter,
    ("reduce_scatter",): _reduce_scatter,
    ("reduce_scatter_single", "_reduce_scatter_base"): _reduce_scatter_single,
    ("reduce_scatter_single_coalesced", "reduce_scatter_tensor_coalesced"): _coalesced(
        _reduce_scatter_single
    ),
    ("alltoall",): _all_to_all,
    ("all_to_all_single", "alltoall_base"): _all_to_all_single,
    ("send",): _transfer("send"),
    ("recv",): _transfer("recv"),
    ("recv_anysource",): _recv_anysource,
    ("barrier",): _barrier,
}


def _method(real: type, name: str, collective: Callable[..., Work]) -> Callable[..., Work]:
    overloads = imitation.parameters_of(real, name)

    def method(self: Any, *args: Any, **kwargs: Any) -> Work:
        operands, options = bind(name, overloads, args, kwargs)
        return collective(self.links, *operands, options=options)

    return method


def add_to(ours: type, real: type) -> None:
    """Gives a class whose objects have `links` the collectives of `real`, with all their overloads."""
    for names, collective in _COLLECTIVES.items():
        for name in names:
            if hasattr(real, name):
                setattr(ours, name, _method(real, name, collective))
