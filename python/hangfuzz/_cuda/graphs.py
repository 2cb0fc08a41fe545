"""CUDA graphs. A capture runs nothing: it keeps operators, distributed calls and waits for each replay.

As a real graph holds addresses, this one holds storages, and no Python code of the job runs in a replay.
"""

from __future__ import annotations

import functools
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import _C, Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._pytree import tree_leaves, tree_map_only

from .._base.events import Function, returning
from .._hooks.autograd import BACKWARD, is_in_backward
from .._hooks.models import RESIZE_STORAGE
from .._rank import current
from . import cuda_streams, devices, generators, modes, pending, placement, unsupported
from .cuda_streams import Stream
from .host import capturing, host
from .patching import replace, supply
from .placement import HOST, call, place_of, tensors_in

_ONLY_ALLOCATE = frozenset("empty empty_like empty_strided new_empty new_empty_strided".split())
_POOL = (0, 1)  # Memory is not modelled, so one pool serves all.


def _is_work_for_a_gpu(op: Any, tensors: list[Tensor], kwargs: dict[str, Any]) -> bool:
    if isinstance(op, torch._ops.OpOverload):
        if op.is_view or op._opname in _ONLY_ALLOCATE or op.namespace in ("prim", "profiler"):
            return False
        if torch.Tag.inplace_view in op.tags or op._opname == "_unsafe_view":
            return False
        if op._schema.returns and not any("Tensor" in str(result.type) for result in op._schema.returns):
            return False
    is_fake = _C._get_dispatch_mode(_C._TorchDispatchModeKey.FAKE) is not None
    if is_fake or str(kwargs.get("device")) == "meta" or not all(tensor.is_cpu for tensor in tensors):
        return False
    return call.place >= 0 or placement.leading_place(tensors) >= 0


class Recording:
    def __init__(self) -> None:
        self._device = devices.current_device()
        self._own_stream = cuda_streams.current_stream(self._device)
        self._steps: list[tuple[int, Callable[[], object]]] = []  # Each with its stream.
        self._held: dict[int, list[Tensor]] = defaultdict(list)  # By storage.
        self._replays = 0

    def add(self, step: Callable[[], object], stream: int | None = None) -> None:
        self._steps.append((cuda_streams.current_stream(self._device) if stream is None else stream, step))

    def hold(self, tensor: Tensor) -> Tensor:
        """The tensor's memory, whatever the job does with the tensor afterwards."""
        with pending.plain():
            if tensor.layout != torch.strided:
                unsupported.refuse("a sparse tensor in a CUDA graph")
            alias = pending.alias_of(tensor)
            self._held[alias.untyped_storage()._cdata].append(alias)
        return alias

    def keep_memory_of(self, storage: Any) -> None:
        """Call it before the storage moves to other memory."""
        if aliases := self._held.pop(storage._cdata, None):
            with pending.plain():
                old = storage.clone()
                for alias in aliases:
                    pending.point(alias, alias, old)

    def run_operator(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Returns results of the right shapes, which each replay fills."""
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if not _is_work_for_a_gpu(op, tensors, kwargs):
            return host.run_operator(op, args, kwargs)
        is_aten = isinstance(op, torch._ops.OpOverload)
        used, written = pending.uses_of(op, args, kwargs) if is_aten else (tensors, [])
        seed = _seed_of(kwargs) if is_aten and torch.Tag.nondeterministic_seeded in op.tags else None
        result, fresh = _try_out(op, args, kwargs, written)

        def argument(tensor: Tensor) -> Tensor:
            if not used:
                return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
            is_by_value = tensor.dim() == 0 and place_of(tensor) == HOST and not written
            return tensor.clone() if is_by_value else self.hold(tensor)

        with pending.plain():
            args, kwargs = tree_map_only(Tensor, argument, (args, kwargs))
        if "generator" in kwargs:
            kwargs["generator"] = None  # The seed stands for it.
        made = set(map(id, fresh))
        outputs = [self.hold(tensor) if id(tensor) in made else None for tensor in tensors_in((result,))]
        self.add(functools.partial(self._replay_operator, op, args, kwargs, outputs, seed))
        return result

    def _replay_operator(
        self, op: Any, args: Any, kwargs: dict[str, Any], outputs: list[Tensor | None], seed: int | None
    ) -> None:
        # Operators that drew alike in the capture, as a layer and its recomputation do, still draw alike.
        drawing = nullcontext() if seed is None else generators.drawing_from_seed(seed + self._replays)
        with _C.DisableTorchFunction(), _C._DisableAutocast(), modes.seeing_operators(), drawing:
            for output, value in zip(outputs, tensors_in((op(*args, **kwargs),)), strict=True):
                if output is not None:
                    if output.shape != value.shape:
                        unsupported.refuse(f"{op} in a CUDA graph, where its result's shape changes,")
                    output.copy_(value)

    def replay(self) -> None:
        self._replays += 1
        launcher = cuda_streams.current_stream(self._device)
        with torch.no_grad(), torch.cuda.device(self._device):
            try:
                for stream, step in self._steps:
                    cuda_streams.make_current(
                        self._device, launcher if stream == self._own_stream else stream
                    )
                    step()
            finally:
                cuda_streams.make_current(self._device, launcher)


def _seed_of(kwargs: dict[str, Any]) -> int:
    with modes.suspended():
        state = _C.Generator.get_state(kwargs.get("generator") or torch.default_generator)
        return zlib.crc32(bytes(state.tolist()))


def _try_out(op: Any, args: Any, kwargs: dict[str, Any], written: list[Tensor]) -> tuple[Any, list[Tensor]]:
    """Learns the results' shapes. The distributed calls that a library's operator makes are dropped."""
    outer, capturing.graph = capturing.graph, Recording()
    try:
        with pending.plain():
            for filler in pending.FILLERS:
                try:
                    return pending.try_out(op, args, kwargs, written, returning(True), filler)
                except (RuntimeError, IndexError):
                    continue
            return pending.try_out(op, args, kwargs, written, returning(False), 0)
    finally:
        capturing.graph = outer


def capture_in_progress() -> Recording | None:
    graph: Recording | None = capturing.graph
    return graph


def now_or_on_replay(kernel: Callable[[dict[str, Any]], object], arguments: dict[str, Any]) -> None:
    """For work on a GPU that is no operator of torch's."""
    if (recording := capture_in_progress()) is None:
        kernel(arguments)
    else:
        recording.add(functools.partial(kernel, tree_map_only(Tensor, recording.hold, arguments)))


_recordings: weakref.WeakSet[Recording] = weakref.WeakSet()


class CUDAGraph:
    def __init__(self, *options: Any, **named_options: Any) -> None:
        self._recording: Recording | None = None
        self._scope = ExitStack()

    def capture_begin(self, *options: Any, **named_options: Any) -> None:
        if cuda_streams.current_stream(devices.current_device()) == 0:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self._recording = capturing.graph = Recording()
        _recordings.add(self._recording)
        self._scope.enter_context(modes.seeing_operators())
        self._scope.enter_context(current().off_the_record())

    def capture_end(self) -> None:
        capturing.graph = None
        self._scope.close()

    def replay(self) -> None:
        if self._recording is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        self._recording.replay()

    def reset(self) -> None:
        self._recording = None

    def pool(self) -> tuple[int, int]:
        return _POOL

    def instantiate(self, *args: Any) -> None:
        """Nothing needs to be prepared."""

    enable_debug_mode = debug_dump = register_generator_state = instantiate

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_"):
            raise AttributeError(name)
        return unsupported.refusing(f"CUDAGraph.{name}")


class graph:
    default_capture_stream: Stream | None = None

    def __init__(
        self, cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, *more: Any, **named: Any
    ) -> None:
        if stream is None:
            stream = graph.default_capture_stream = graph.default_capture_stream or Stream()
        self.cuda_graph, self.capture_stream = cuda_graph, stream

    def __enter__(self) -> None:
        torch.cuda.synchronize()
        self.capture_stream.__enter__()
        self.cuda_graph.capture_begin()

    def __exit__(self, *error: object) -> None:
        self.cuda_graph.capture_end()
        self.capture_stream.__exit__(*error)


class MemPool:
    id = _POOL

    def __init__(self, *options: Any, **named_options: Any) -> None:
        pass


@contextmanager
def _use_mem_pool(pool: MemPool, device: Any = None) -> Iterator[None]:
    yield


def _resize_storage(proceed: Function, storage: Any, size: int) -> Any:
    for recording in _recordings:
        if size != storage.nbytes():
            recording.keep_memory_of(storage)
    return proceed(storage, size)


def _count_pass(accumulates: bool) -> None:
    if current().may_vary and not is_in_backward():
        current().driver.note("a training step ran as a CUDA graph, inside which no value was varied")
        current().steps.note_gradients(accumulates)


def _count_update(optimizer: Any) -> None:
    current().steps.note_update(optimizer)
    current().optimizer_stepped.emit(optimizer)


def _backward(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    if (recording := capture_in_progress()) and not is_in_backward():
        recording.add(functools.partial(_count_pass, kwargs["accumulate_grad"]))
    return proceed(*args, **kwargs)


def _optimizer_step(optimizer: Any, *unused: Any) -> None:
    if recording := capture_in_progress():
        recording.add(functools.partial(_count_update, optimizer))


def _is_capturing() -> bool:
    return capturing.graph is not None


def install() -> None:
    replace(
        "torch.cuda:",
        ("torch.cuda.graphs",),
        CUDAGraph=CUDAGraph,
        graph=graph,
        graph_pool_handle=returning(_POOL),
        is_current_stream_capturing=_is_capturing,
    )
    replace("torch.cuda:", ("torch.cuda.memory",), MemPool=MemPool, use_mem_pool=_use_mem_pool)
    supply(_C, _cuda_isCurrentStreamCapturing=_is_capturing)
    RESIZE_STORAGE.subscribe(_resize_storage)
    BACKWARD.subscribe(_backward)
    register_optimizer_step_post_hook(_optimizer_step)
