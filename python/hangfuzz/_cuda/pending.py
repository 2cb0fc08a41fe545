"""Lets the host run ahead of a collective, as it does on a GPU.

A storage is pending while a collective has yet to fill it. An operator that touches one returns a
placeholder of the right shape, which is pending in turn, and is replayed when its inputs exist.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import _C, Tensor
from torch.utils._pytree import tree_map_only

from .._base.failures import OwnError
from . import arithmetic, cuda_streams, placement, schemas
from .host import host
from .placement import tensors_in

# A real host blocks when about a thousand kernels are queued. One kernel can be many operators.
_LAUNCH_QUEUE_DEPTH = 10_000

_READ_ONLY_THE_SHAPE = schemas.MAKE_ALIKE.union(
    "_unsafe_view is_same_size is_pinned is_set_to record_stream _has_compatible_shallow_copy_type".split()
)
FILLERS = 0, 1  # For values that do not exist yet. Zero is a valid index, and one a valid divisor.
# Their schemas do not say so.
_UPDATE_RUNNING_STATISTICS = ("native_batch_norm", "batch_norm_gather_stats_with_counts")


class _Job:
    """Work that waits its turn. It holds aliases, so that the script may reshape its tensors."""

    def __init__(self, reads: list[Tensor], writes: list[Tensor]) -> None:
        self.reads, self.writes = reads, writes
        self.action: Callable[[], object] | None = None


class Arrival(_Job):
    """The outputs of a collective that has not completed."""

    def deliver(self, values: Sequence[Tensor]) -> None:
        """Gives each output its value, and replays what waited for it."""
        with plain():
            copies = [v.reshape(out.shape).clone() for out, v in zip(self.writes, values, strict=True)]
        self.action = lambda: _copy(self.writes, copies)
        _replay()


@contextmanager
def plain() -> Iterator[None]:
    with _C.DisableTorchFunction(), arithmetic.alone(), _C._DisableAutocast(), torch.no_grad():
        yield


def _keys(tensors: Iterable[Tensor]) -> set[int]:
    with _C.DisableTorchFunction():
        return {storage._cdata for tensor in tensors for storage in placement.storages_of(tensor)}


def alias_of(tensor: Tensor) -> Tensor:
    with torch.inference_mode(False):
        alias = torch.empty(0, dtype=tensor.dtype)
    _C._set_conj(alias, tensor.is_conj())
    _C._set_neg(alias, tensor.is_neg())
    return point(alias, tensor, tensor.untyped_storage())


def point(alias: Tensor, like: Tensor, storage: torch.UntypedStorage) -> Tensor:
    return alias.set_(storage, like.storage_offset(), like.shape, like.stride())


def _copy(targets: Iterable[Tensor], values: Iterable[Tensor]) -> None:
    for target, value in zip(targets, values, strict=True):
        target.copy_(value)


def _add(job: _Job) -> None:
    host.jobs.append(job)
    host.readers.update(_keys(job.reads))
    host.writers.update(_keys(job.writes))


def _clash(reads: set[int], writes: set[int], readers: Any, writers: Any) -> bool:
    return any(key in writers for key in reads | writes) or any(key in readers for key in writes)


def _replay() -> None:
    """Runs each job that no earlier one holds up, and counts the storages of the rest anew."""
    if host.is_replaying:
        return  # An action delivered something: the loop below comes round again.
    host.is_replaying = True
    try:
        while _replay_once():
            pass
    finally:
        host.is_replaying = False
    waiting = host.jobs[:]
    for collection in (host.jobs, host.readers, host.writers):
        collection.clear()
    for job in waiting:
        _add(job)


def _replay_once() -> bool:
    readers: set[int] = set()
    writers: set[int] = set()
    done = set()
    for job in host.jobs[:]:
        reads, writes = _keys(job.reads), _keys(job.writes)
        if job.action is None or _clash(reads, writes, readers, writers):
            readers |= reads
            writers |= writes
        else:
            with plain():
                job.action()
            done.add(job)
    host.jobs[:] = [job for job in host.jobs if job not in done]
    return bool(done)


def expect(outputs: Sequence[Tensor]) -> Arrival:
    """Marks tensors as pending until `deliver` is called on the result."""
    with plain():
        arrival = Arrival([], [alias_of(tensor) for tensor in outputs])
    _add(arrival)
    return arrival


def is_pending(tensor: Tensor) -> bool:
    return bool(host.jobs) and any(key in host.writers for key in _keys((tensor,)))


def when_ready(tensors: Sequence[Tensor], action: Callable[[Sequence[Tensor]], object]) -> None:
    """Calls `action` with the values that the tensors have at this point of the program."""
    with plain():
        if not any(map(is_pending, tensors)):
            action(tensors)
            return
        job = _Job([alias_of(tensor) for tensor in tensors], [])
    job.action = lambda: action(job.reads)
    _add(job)


def settle(tensors: Iterable[Tensor]) -> None:
    """Blocks the host until the tensors have their values."""
    if host.jobs:
        _settle(_keys(tensors), set())


def settle_for_writing(tensors: Iterable[Tensor]) -> None:
    """Also until no work that waits needs those values."""
    if host.jobs:
        _settle(set(), _keys(tensors))


def _settle(reads: set[int], writes: set[int]) -> None:
    while _clash(reads, writes, host.readers, host.writers):
        needed_reads, needed_writes, first = set(reads), set(writes), None
        for job in reversed(host.jobs):
            job_reads, job_writes = _keys(job.reads), _keys(job.writes)
            if _clash(needed_reads, needed_writes, job_reads, job_writes):
                needed_reads |= job_reads
                needed_writes |= job_writes
                first = job if job.action is None else first
        host.listener.await_arrival(first)
        if first is None or first.action is None:
            raise OwnError("the result of a collective was needed but never came")


def read_on_host(tensors: Sequence[Tensor]) -> None:
    """Blocks as a host does that reads these tensors."""
    place = placement.leading_place(tensors)
    if place >= 0:
        cuda_streams.check_not_capturing()
        cuda_streams.block_on_current_stream(place)
    settle(tensors)


def _written_by(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    parameters = op._schema.arguments
    given = {**{p.name: value for p, value in zip(parameters, args, strict=False)}, **kwargs}
    names = list(schemas.written_parameters(op))
    if op._opname in _UPDATE_RUNNING_STATISTICS and given.get("training", True):
        names += ["running_mean", "running_var"]
    return list(tensors_in(given.get(name) for name in names))


def _result_depends_on_values(op: Any, args: Sequence[Any]) -> bool:
    if op._opname == "index":
        return any(index.dtype in (torch.bool, torch.uint8) for index in tensors_in(args[1]))
    return schemas.needs_values(op)


def uses_of(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Tensor], list[Tensor]]:
    """The tensors whose values an ATen operator touches, and those of them that it writes."""
    if op.is_view or torch.Tag.inplace_view in op.tags or op._opname in _READ_ONLY_THE_SHAPE:
        return [], []
    if op._opname == "native_batch_norm_backward" and args[7]:  # In training it needs no running statistics.
        return list(tensors_in((*args[:3], *args[5:]))), []
    return list(tensors_in((*args, *kwargs.values()))), _written_by(op, args, kwargs)


def run_or_defer(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Runs an ATen operator now, or later if it touches a pending storage."""
    tensors, written = uses_of(op, args, kwargs)
    reads, writes = _keys(tensors), _keys(written)
    if not _clash(reads, writes, host.readers, host.writers):
        return host.run_operator(op, args, kwargs)

    if len(host.jobs) >= _LAUNCH_QUEUE_DEPTH or _result_depends_on_values(op, args):
        read_on_host(tensors)
    elif all(t.layout == torch.strided and t.is_cpu and not t.is_nested for t in tensors):
        for filler in FILLERS:
            try:
                with plain():
                    return _defer(op, args, kwargs, written, filler)
            except (RuntimeError, IndexError):
                continue
    _settle(reads, writes)
    return host.run_operator(op, args, kwargs)


def try_out(
    op: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    written: list[Tensor],
    lacks_values: Callable[[Tensor], bool],
    filler: int,
) -> tuple[Any, list[Tensor]]:
    """Runs an operator for its shapes, and changes no tensor. Returns its result, and the new tensors."""
    is_written = set(map(id, written))
    originals: dict[int, tuple[Tensor, Tensor]] = {}

    def stand_in(tensor: Tensor) -> Tensor:
        if id(tensor) not in is_written and not lacks_values(tensor):
            return tensor
        dummy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
        originals[id(dummy)] = dummy, tensor
        return dummy.fill_(filler)

    fresh: list[Tensor] = []

    def output(tensor: Tensor) -> Tensor:
        if id(tensor) not in originals:
            fresh.append(tensor)
            return tensor
        original = originals[id(tensor)][1]
        return original if original.shape == tensor.shape else original.resize_(tensor.shape)

    trial_args, trial_kwargs = tree_map_only(Tensor, stand_in, (args, kwargs))
    result = tree_map_only(Tensor, output, op(*trial_args, **trial_kwargs))
    if any(tensor.layout != torch.strided for tensor in fresh):
        raise RuntimeError("a sparse result cannot be filled in later")
    return result, fresh


def _defer(op: Any, args: Sequence[Any], kwargs: dict[str, Any], written: list[Tensor], filler: int) -> Any:
    generator = kwargs.get("generator") or torch.default_generator
    random_state = generator.get_state() if torch.Tag.nondeterministic_seeded in op.tags else None
    is_written = set(map(id, written))
    result, fresh = try_out(op, args, kwargs, written, is_pending, filler)
    job = _Job([], [alias_of(tensor) for tensor in fresh])
    outputs = job.writes[:]
    fresh_ids = set(map(id, fresh))
    is_fresh = [id(tensor) in fresh_ids for tensor in tensors_in((result,))]

    def captured(tensor: Tensor) -> Tensor:
        if id(tensor) not in is_written and placement.place_of(tensor) < 0 and not is_pending(tensor):
            return tensor.clone()  # A launch takes its host arguments by value.
        alias = alias_of(tensor)
        (job.writes if id(tensor) in is_written else job.reads).append(alias)
        return alias

    later_args, later_kwargs = tree_map_only(Tensor, captured, (args, kwargs))

    def replay() -> None:
        if random_state is not None:
            state_now = generator.get_state()
            generator.set_state(random_state)
        values = tensors_in((op(*later_args, **later_kwargs),))
        _copy(outputs, [value for value, new in zip(values, is_fresh, strict=True) if new])
        if random_state is not None:
            generator.set_state(state_now)

    job.action = replay
    _add(job)
    return result


def resize_storage(resize: Callable[..., Any], storage: Any, size: int) -> Any:
    """Resizes a storage, as FSDP does to free it, while waiting jobs keep the old bytes."""
    key = storage._cdata
    if key not in host.readers and key not in host.writers:
        return resize(storage, size)
    with plain():
        old = storage.clone()
        for job in host.jobs:
            for alias in job.reads + job.writes:
                if alias.untyped_storage()._cdata == key:
                    point(alias, alias, old)
        result = resize(storage, size)
        if kept := min(size, old.nbytes()):
            source, target = (torch.empty(0, dtype=torch.uint8).set_(s)[:kept] for s in (old, storage))
            job = _Job([source], [target])
            job.action = lambda: target.copy_(source)
            host.jobs.append(job)
    _replay()
    return result
