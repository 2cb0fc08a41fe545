"""A snapshot cannot copy a loader's workers. Its forks get the batches that earlier runs got."""

from __future__ import annotations

import multiprocessing.process
import threading
import weakref
import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from ..._base.events import Function
from ..._hooks import loaders
from ..._rank import Rank, RankSpec, wire
from .batch_store import BatchStore
from .pickled_batches import Pickled, from_bytes, to_bytes
from .resources import CannotCopy


@dataclass
class Helpers:
    processes: set[int] = field(default_factory=set)
    threads: set[threading.Thread] = field(default_factory=set)
    descriptors: set[int] = field(default_factory=set)


@dataclass
class _Pass:
    name: str
    is_unvaried: bool
    tasks: dict[int, tuple[int, str]] = field(
        default_factory=dict
    )  # The open ones: worker, and batch's name.
    sent: Counter[int] = field(default_factory=Counter)  # By worker.
    echoes: list[object] = field(default_factory=list)  # With which workers confirm a new pass.


class _Tasks:
    """Stands before a worker's queue of tasks, and in a snapshot takes its place."""

    def __init__(self, queue: Any, worker: int) -> None:
        self.queue, self.worker = queue, worker
        self.current: _Pass

    def put(self, task: Any) -> None:
        if type(task) is tuple:
            self.current.sent[self.worker] += 1
            place = self.worker, self.current.sent[self.worker], zlib.crc32(repr(task[1]).encode())
            self.current.tasks[task[0]] = self.worker, f"{self.current.name} {place}"
        elif task is not None and self.queue is None:
            self.current.echoes.append(task)
        if self.queue is not None:
            self.queue.put(task)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.queue, name) if self.queue is not None else lambda: None


class _Results:
    """Stands before the queue of results, in a worker."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def put(self, result: tuple[Any, Any]) -> None:
        index, batch = result
        self._queue.put((index, to_bytes(batch)) if type(index) is int else result)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)


def _unshared(storage: Any, size: int, **options: Any) -> Any:
    return type(storage)(size, dtype=storage.dtype, _internal=True)


def _tasks_of(iterator: Any) -> _Tasks | None:
    first = getattr(iterator, "_index_queues", [None])[0]
    return first if isinstance(first, _Tasks) else None


class LoaderWorkers:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._store = rank, BatchStore()
        self._place = ""  # Empty unless the rank may be copied.
        self._passes = 0
        self._iterators: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_starting_ours = False
        if not rank.job.is_searched:
            return
        loaders.NEW_ITERATOR.subscribe(self._new_iterator)
        loaders.WORKER_LOOP.subscribe(self._work)
        loaders.RESET_ITERATOR.subscribe(self._reset)
        loaders.RECEIVE_BATCH.subscribe(self._receive)

    def start(self, spec: RankSpec) -> None:
        self._place = f"{spec.rank}/{spec.world_size}"

    def _new_iterator(self, proceed: Function, iterator: Any, *args: Any, **kwargs: Any) -> None:
        proceed(iterator, *args, **kwargs)
        self._is_starting_ours = type(iterator) is _MultiProcessingDataLoaderIter

    def _work(self, proceed: Function, kind: Any, dataset: Any, tasks: Any, results: Any, *args: Any) -> Any:
        if self._is_starting_ours:
            loaders.SHARE_BATCH.redirect(_unshared)
            results = _Results(results)
        return proceed(kind, dataset, tasks, results, *args)

    def _reset(self, proceed: Function, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        if self._place and self._rank.may_vary and type(iterator) is _MultiProcessingDataLoaderIter:
            earlier = _tasks_of(iterator)  # Persistent workers still have the state that they began with.
            is_unvaried = earlier.current.is_unvaried if earlier else wire.is_varied() == ["0"]
            if earlier is None:
                iterator._index_queues = [_Tasks(each, at) for at, each in enumerate(iterator._index_queues)]  # type: ignore[misc]
                self._iterators.add(iterator)
            self._passes += 1
            history = earlier and zlib.crc32(
                f"{earlier.current.name} {sorted(earlier.current.sent.items())}".encode()
            )
            this = _Pass(f"{self._place} {self._passes} {iterator._base_seed} {history}", is_unvaried)
            for tasks in iterator._index_queues:
                tasks.current = this  # type: ignore[attr-defined]
        return proceed(iterator, *args, **kwargs)

    def _receive(self, proceed: Function, iterator: Any) -> Any:
        tasks = _tasks_of(iterator)
        if tasks is not None and tasks.queue is None:
            return self._recall(iterator, tasks.current)
        index, batch = proceed(iterator)
        if type(batch) is not Pickled:
            return index, batch
        if tasks is not None and (task := tasks.current.tasks.pop(index, None)) and tasks.current.is_unvaried:
            self._store.put(task[1], batch)
        return index, from_bytes(batch)

    def _recall(self, iterator: Any, this: _Pass) -> Any:
        if this.echoes:
            return this.echoes.pop(), None
        index = next(index for index, (worker, _) in this.tasks.items() if iterator._workers_status[worker])
        pickled = self._store.get(this.tasks.pop(index)[1]) if this.is_unvaried else None
        if pickled is None:
            self._rank.engine.leave(wire.SNAPSHOT_MISSED)
        return index, from_bytes(pickled)

    def _running(self) -> list[Any]:
        return [each for each in self._iterators if each._workers]

    def helpers(self) -> Helpers:
        """All that `replace` does away with. Raises CannotCopy."""
        found = Helpers()
        for iterator in self._running():
            if self._store.is_full:
                raise CannotCopy
            queues = [iterator._worker_result_queue, *(tasks.queue for tasks in iterator._index_queues)]
            found.processes |= {worker.pid for worker in iterator._workers}
            found.threads |= {each._thread for each in queues} | {vars(iterator).get("_pin_memory_thread")}
            ends = (end for each in queues for end in (each._reader, each._writer) if not end.closed)
            found.descriptors |= {end.fileno() for end in ends}
            found.descriptors |= {
                end for worker in iterator._workers for end in worker._popen.finalizer._args
            }
        return found

    def replace(self) -> None:
        """In a snapshot."""
        for iterator in self._running():
            vars(multiprocessing.process)["_children"].difference_update(iterator._workers)
            vars(iterator).pop("_pin_memory_thread", None)
            iterator._workers, iterator._workers_done_event = [], threading.Event()
            for tasks in iterator._index_queues:
                tasks.queue = None
