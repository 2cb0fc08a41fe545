"""The process group that scripts, and torch's own C++, talk to."""

# One method here serves all the overloads of torch's, and their names in other releases.
# mypy: disable-error-code="override, assignment"

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _gpu
from . import engine, work
from .links import AnySourceWork, Link, Misuse
from .operations import HOST, Call
from .work import Work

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
        engine.unsupported("a call with several tensors for each rank is not simulated")
    return _plain(tensors[0])


def _plain(tensor: Tensor) -> Tensor:
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        return tensor.wait()  # type: ignore[attr-defined, no-any-return]
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        engine.unsupported(f"a collective on a {type(tensor).__name__} is not simulated")
    return tensor


def _parts(tensors: Sequence[Any]) -> list[Tensor]:
    """A tensor for each member, given as a list or as a list that holds that list."""
    return [
        _plain(tensor) for tensor in (tensors[0] if tensors and isinstance(tensors[0], list) else tensors)
    ]


def _blocks(opts: Any) -> bool:
    return not getattr(opts, "asyncOp", True)


def _root(opts: Any) -> int:
    return opts if isinstance(opts, int) else getattr(opts, "rootRank", 0)


def _reduction(link: Link, opts: Any, inputs: Sequence[Tensor]) -> tuple[str, Sequence[Tensor]]:
    """The engine's name for a reduction, and the inputs as they enter it."""
    op: Any = dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
    name = getattr(op, "op", op).name
    if name == "PREMUL_SUM":
        inputs = [tensor * op.__getstate__()[1] for tensor in inputs]
    if name.startswith("B") and (link.is_nccl or inputs[0].is_floating_point()):
        raise Misuse(f"Cannot use ReduceOp.{name} with {'NCCL' if link.is_nccl else 'a floating-point type'}")
    return _REDUCTIONS[name], inputs


def _check_count(op: str, side: str, found: int, needed: int) -> None:
    if found != needed:
        raise Misuse(f"{op}: the {side} has {found} elements, but needs {needed}")


class ProcessGroup(dist.ProcessGroup):
    def __init__(self, links: dict[str, Link], store: dist.Store, name: str) -> None:
        link = next(iter(links.values()))
        super().__init__(link.rank(), link.size())
        self._links, self._store, self._name, self._description = links, store, name, ""
        self._batch_device = HOST
        self._calls = 0

    def _route(self, tensor: Tensor) -> tuple[Link, int]:
        index = _gpu.device_index(tensor)
        self._calls += 1
        return self._get_backend("cpu" if index is None else "cuda"), HOST if index is None else index

    def _run(
        self, sample: Tensor, opts: Any, results: Sequence[Tensor], calls: Callable[[Link], Sequence[Call]]
    ) -> Work:
        link, device = self._route(sample)
        with _gpu.suspended():
            made = calls(link)
        return link.run(made, device, _blocks(opts), results)

    def _join(self, works: Sequence[Work]) -> Work:
        operations = [operation for part in works for operation in part.operations]
        return Work(operations, [tensor for part in works for tensor in part.result()])

    def allreduce(self, tensors: Tensors, opts: Any = None, timeout: Any = None, op: Any = None) -> Work:
        tensor = _only(tensors)
        link, device = self._route(tensor)
        with _gpu.suspended():
            sparse, count = tensor.is_sparse, tensor.numel()
        dense = tensor.to_dense() if sparse else tensor
        reduction, inputs = _reduction(link, opts or op, [dense])
        with _gpu.suspended():
            call = link.call("all_reduce", inputs, [dense], count=count, reduction=reduction)

        def make_sparse() -> None:
            tensor.copy_(dense.to_sparse(tensor.sparse_dim()))

        return link.run([call], device, _blocks(opts), [tensor], make_sparse if sparse else None)

    def broadcast(self, tensors: Tensors, opts: Any = None, timeout: Any = None, root: Any = None) -> Work:
        tensor, source = _only(tensors), _root(opts if root is None else root)
        return self._run(tensor, opts, [tensor], lambda link: [self._broadcast(link, tensor, tensor, source)])

    def _broadcast(self, link: Link, source: Tensor, target: Tensor, root: int) -> Call:
        is_root = root == link.index
        outputs = [] if is_root and source is target else [target]
        return link.call("broadcast", [source] if is_root else [], outputs, count=target.numel(), peer=root)

    def reduce(self, tensors: Tensors, opts: Any = None, op: Any = None, timeout: Any = None) -> Work:
        tensor = _only(tensors)
        how = op if isinstance(opts, int) else opts
        return self._run(
            tensor, opts, [tensor], lambda link: [self._reduce(link, tensor, tensor, _root(opts), how)]
        )

    def _reduce(self, link: Link, source: Tensor, target: Tensor, root: int, opts: Any) -> Call:
        reduction, inputs = _reduction(link, opts, [source])
        outputs = [target] if root == link.index else []
        return link.call("reduce", inputs, outputs, count=source.numel(), reduction=reduction, peer=root)

    def _gathering(
        self, link: Link, op: str, outputs: Sequence[Tensor], tensor: Tensor, **fields: int
    ) -> Call:
        if outputs:
            _check_count(op, "output", sum(part.numel() for part in outputs), tensor.numel() * link.size())
        return link.call(op, [tensor], outputs, count=tensor.numel(), **fields)

    def allgather(self, outputs: Sequence[Any], inputs: Tensors, opts: Any = None) -> Work:
        tensor, parts = _only(inputs), _parts(outputs)

        def calls(link: Link) -> list[Call]:
            _check_count("all_gather", "output list", len(parts), link.size())
            if len({part.numel() for part in parts}) == 1:
                return [self._gathering(link, "all_gather", parts, tensor)]
            if not link.is_nccl:
                raise Misuse("all_gather: Gloo needs tensors of one size")
            _check_count("all_gather", "input", tensor.numel(), parts[link.index].numel())
            return [self._broadcast(link, tensor, part, root) for root, part in enumerate(parts)]

        return self._run(tensor, opts, parts, calls)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        whole, tensor = _plain(output), _plain(input)
        return self._run(
            tensor, opts, [whole], lambda link: [self._gathering(link, "all_gather", [whole], tensor)]
        )

    def gather(self, outputs: Sequence[Any], inputs: Tensors, opts: Any = None) -> Work:
        tensor, root = _only(inputs), _root(opts)
        parts = _parts(outputs) if root == self.rank() else []
        return self._run(
            tensor, opts, parts, lambda link: [self._gathering(link, "gather", parts, tensor, peer=root)]
        )

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.gather([output], input, opts)

    def scatter(self, outputs: Tensors, inputs: Sequence[Any], opts: Any = None) -> Work:
        tensor, root = _only(outputs), _root(opts)
        parts = _parts(inputs) if root == self.rank() else []

        def calls(link: Link) -> list[Call]:
            if root == link.index:
                _check_count("scatter", "input list", len(parts), link.size())
            for part in parts:
                _check_count("scatter", "input", part.numel(), tensor.numel())
            return [link.call("scatter", parts, [tensor], count=tensor.numel(), peer=root)]

        return self._run(tensor, opts, [tensor], calls)

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Any], opts: Any = None) -> Work:
        tensor, parts = _only(outputs), _parts(inputs)

        def calls(link: Link) -> list[Call]:
            if len({part.numel() for part in parts}) > 1:
                _check_count("reduce_scatter", "output", tensor.numel(), parts[link.index].numel())
                return [self._reduce(link, part, tensor, root, opts) for root, part in enumerate(parts)]
            total = sum(part.numel() for part in parts)
            _check_count("reduce_scatter", "input", total, tensor.numel() * link.size())
            reduction, scaled = _reduction(link, opts, parts)
            return [link.call("reduce_scatter", scaled, [tensor], count=tensor.numel(), reduction=reduction)]

        return self._run(tensor, opts, [tensor], calls)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter(output, [input], opts)

    def alltoall(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None) -> Work:
        sources, targets = _parts(inputs), _parts(outputs)

        def calls(link: Link) -> list[Call]:
            for side, parts in (("input list", sources), ("output list", targets)):
                _check_count("all_to_all", side, len(parts), link.size())
            return [
                link.call("all_to_all", sources, targets, splits=[t.numel() for t in (*sources, *targets)])
            ]

        return self._run(sources[0], opts, targets, calls)

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: list[int],
        input_splits: list[int],
        opts: Any = None,
    ) -> Work:
        source, target = _plain(input), _plain(output)

        def elements(tensor: Tensor, rows: list[int], members: int) -> list[int]:
            rows = rows or [len(tensor) // members] * members
            if len(rows) != members or sum(rows) != len(tensor) or min(rows) < 0:
                raise Misuse(f"all_to_all: {len(tensor)} rows do not split as {rows} among {members} ranks")
            return [count * math.prod(tensor.shape[1:]) for count in rows]

        def calls(link: Link) -> list[Call]:
            splits = elements(source, input_splits, link.size()) + elements(
                target, output_splits, link.size()
            )
            return [link.call("all_to_all", [source], [target], splits=splits)]

        return self._run(source, opts, [target], calls)

    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> Work:
        return self._join([self.allreduce(tensor, opts) for tensor in tensors])

    def allgather_coalesced(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None
    ) -> Work:
        by_input = map(list, zip(*outputs, strict=True))
        return self._join([self.allgather(*pair, opts) for pair in zip(by_input, inputs, strict=True)])

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> Work:
        return self._join([self.all_gather_single(*pair, opts) for pair in zip(outputs, inputs, strict=True)])

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None
    ) -> Work:
        return self._join(
            [self.reduce_scatter_single(*pair, opts) for pair in zip(outputs, inputs, strict=True)]
        )

    def _transfer(self, op: str, tensors: Tensors, peer: int, tag: int) -> Work:
        tensor = _only(tensors)
        link, self._batch_device = self._route(tensor)
        return link.transfer(op, tensor, self._batch_device, peer, tag)

    def send(self, tensors: Tensors, dstRank: int, tag: int = 0) -> Work:
        return self._transfer("send", tensors, dstRank, tag)

    def recv(self, tensors: Tensors, srcRank: int, tag: int = 0) -> Work:
        return self._transfer("recv", tensors, srcRank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        link, _ = self._route(_only(tensors))
        if link.is_nccl:
            raise Misuse("ProcessGroupNCCL does not support recvAnysource")
        return AnySourceWork(link, _only(tensors), tag)

    def barrier(self, opts: Any = None, timeout: Any = None) -> Work:
        devices = getattr(opts, "device_ids", [])
        wants_gpu = bool(devices) or self.bound_device_id is not None
        link = self._links.get("cuda" if wants_gpu else "cpu") or next(iter(self._links.values()))
        device = devices[0] if devices and link.is_nccl else HOST
        self._calls += 1
        return link.run([link.call("barrier", [], [])], device, _blocks(opts))

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        self._get_backend("cpu").monitored_barrier(timeout, wait_all_ranks)

    def _start_coalescing(self, device: torch.device) -> None:
        self._get_backend(device).start_batch()

    def _end_coalescing(self, device: torch.device) -> Work:
        link: Link = self._get_backend(device)
        return link.end_batch(self._batch_device)

    def shutdown(self) -> None:
        work.keep_promises()
        for link in self._links.values():
            link.shutdown()

    def set_timeout(self, timeout: timedelta) -> None:
        next(iter(self._links.values())).set_timeout(timeout)

    def _get_backend(self, device: torch.device | str) -> Any:
        kind = device if isinstance(device, str) else device.type
        if kind not in self._links:
            raise Misuse(f"No backend type associated with device type {kind}")
        return self._links[kind]

    def _not_simulated(self, *args: Any, **kwargs: Any) -> NoReturn:
        engine.unsupported("aborting, merging or reconfiguring a process group is not simulated")

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device(kind) for kind in self._links]

    def name(self) -> str:
        return self._links.get("cuda", next(iter(self._links.values()))).backend

    def getBackendName(self) -> str:
        """Told of "gloo", DDP's logger would look for the real back end."""
        return "nccl" if self.name() == "nccl" else "simulated gloo"

    def get_group_store(self) -> dist.Store:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def getGroupDesc(self) -> str:
        return self._description

    def _set_group_name(self, name: str) -> None:
        self._name = name

    def _set_group_desc(self, desc: str) -> None:
        self._description = desc

    def _get_sequence_number_for_group(self) -> int:
        return self._calls

    def _set_sequence_number_for_group(self) -> None:
        """The count starts at zero on every rank."""

    def _has_hooks(self) -> bool:
        return False

    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)

    # The names that C++ looks for, and those of other releases.
    _get_backend_name = name
    get_backend = _get_backend
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single
    recvAnysource = recv_anysource
    start_coalescing = _start_coalescing
    end_coalescing = _end_coalescing
    _add_ephemeral_timeout = set_timeout
    abort = merge_remote_group = reconfigure = new_window = _register_on_completion_hook = _not_simulated
