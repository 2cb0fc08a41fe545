"""One back end's side of a process group, as the engine knows it: it makes and submits the calls."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import Tensor

from .. import _cuda
from .._rank import Rank, current, wire
from .._rank.payloads import Call
from . import operations
from .captured import CapturedOperation
from .operations import HOST, Manner, Operation
from .options import Options, timeout_if_set
from .rejections import Attempt, refuse
from .rules import Rules
from .store import Space
from .timeout_risks import TimeoutRisks, is_default
from .timeouts import UNTIMED, Timeouts
from .variables import Variables
from .work import Clock, Work


class _Links:
    def __init__(self, rank: Rank) -> None:
        self.names: Counter[str] = Counter()
        self.unposted: list[AnySourceWork] = []


class Misuse(dist.DistBackendError):
    """The back end rejects a call, in words of our own."""


@dataclass(frozen=True)
class Place:
    """A rank's place in a group, as the script gives it."""

    members: list[int]
    index: int
    timeout: timedelta
    gpu: int = HOST  # The one that the group is bound to.
    is_lazy: bool = False  # It connects in its first call, although it is bound.


class Link:
    def __init__(self, name: str, rules: Rules, place: Place) -> None:
        name += current().engine.era
        names = current().part(_Links).names
        names[name] += 1
        name += f" #{names[name]}" if names[name] > 1 else ""
        self.rules, self.backend, self.members, self.index = rules, rules.backend, place.members, place.index
        self.is_nccl = self.backend == "nccl"
        self.size, self.bound, self.is_lazy = (
            len(self.members),
            place.gpu if self.is_nccl else HOST,
            place.is_lazy,
        )
        self.timeouts, self._first_timeout = Timeouts(place.timeout), place.timeout
        self._waiting = current().part(Variables).read()
        self.calls = self.splits = self._collectives = 0
        self._space = Space(f"hangfuzz/{name}/")
        self._unfinished: list[Operation] = []
        self._batch: list[Call] | None = None
        self._batch_device = HOST
        self._batched: list[Operation] = []
        self._received: Counter[tuple[int, int]] = Counter()  # Receives posted, by peer and tag.
        self._barriers = 0
        self.number = self._join(name)
        self.name, self._risks = f"{name} {self.members[0]}", current().part(TimeoutRisks)
        self._default_timeout = place.timeout if is_default(place.timeout, self.backend) else None
        self._lost_timeout = self._risks.lost_timeout(place.timeout, self.backend) if self.size > 1 else None

    def _join(self, name: str) -> int:
        pairs_apart = self.bound == HOST or self.rules.pairs_apart_if_bound
        split_timeout = UNTIMED.total_seconds() if self.is_nccl else 0
        device = HOST if self.bound == HOST or self.is_lazy else _cuda.physical_device(self.bound)
        if self.is_nccl and self._waiting.checks_each_collective:  # Its wrapper has a Gloo group.
            wire.join(
                f"{name} (wrapper)",
                "gloo",
                self.timeout.total_seconds(),
                False,
                0,
                self.rules.name,
                HOST,
                *self.members,
            )
        head = name, self.backend, self.timeout.total_seconds(), pairs_apart, split_timeout, self.rules.name
        return int(wire.join(*head, device, *self.members)[0])

    @property
    def timeout(self) -> timedelta:
        return self.timeouts.of_group

    def set_timeout(self, timeout: timedelta) -> None:
        self._default_timeout = self._lost_timeout = None
        self.timeouts.of_group = timeout

    def extend_timeout(self, extension: timedelta) -> None:
        if self.is_nccl:
            self.timeouts.extend(extension)

    def check(self, op: str, tensor: Tensor, others: Sequence[Tensor] = (), **details: Any) -> None:
        """Raises what the real back end would."""
        gpu = None if self.bound == HOST else self.bound
        attempt = Attempt(op, tensor, others, members=self.size, index=self.index, gpu=gpu, **details)
        with _cuda.suspended():
            for check in self.rules.checks:
                if error := check(attempt):
                    raise refuse(error)

    def split(self, color: int) -> None:
        self.splits += 1
        wire.split(self.number, color)

    def call(self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **fields: Any) -> Call:
        """`peer` is a place in the group."""
        if "peer" in fields:
            if not 0 <= fields["peer"] < len(self.members):
                raise Misuse(f"{op}: invalid rank {fields['peer']} in a group of {len(self.members)}")
            fields["peer"] = self.members[fields["peer"]]
        if len({tensor.dtype for tensor in (*inputs, *outputs)}) > 1:
            raise Misuse(f"{op}: all tensors must have the same type")
        return Call(self.number, op, inputs, outputs, **fields)

    def run(
        self,
        calls: Sequence[Call],
        device: int,
        options: Options,
        results: Sequence[Tensor] = (),
        afterwards: Callable[[], None] | None = None,
    ) -> Work:
        for receive in current().part(_Links).unposted[:]:
            receive.post_now()
        if not self.is_nccl and device != HOST:
            current().part(operations.GpuListener).block_on_stream(device, _cuda.current_stream(device))
            device = HOST
        self.calls += 1
        self._note_risks(calls)
        own = options.timeout if self.rules.obeys_call_timeouts else None
        manner = self._manner(calls, device, "blocking" if options.blocks else "async", own)
        clock = self._clock(own)
        if clock.own:  # The wait is to raise, before the engine calls it a timeout.
            manner = manner._replace(mode="async", timeout=clock.own.total_seconds() * 1.001)
        started = [self._submit([call], device, manner) for call in calls]
        work = Work(started, results, afterwards, clock)
        if self._batch is not None:
            self._batched += started
        elif options.blocks:
            work.wait()
        return work

    def _note_risks(self, calls: Sequence[Call]) -> None:
        if self._lost_timeout:
            wire.warning(*self._lost_timeout)
        is_collective = bool(calls) and calls[0].op not in ("send", "recv")
        self._collectives += is_collective
        timeout = self._default_timeout if is_collective else None
        self._risks.before_call(f"{self.name} {self._collectives}", self.size, timeout)
        self._lost_timeout = None

    def _manner(self, calls: Sequence[Call], device: int, mode: str, own: timedelta | None) -> Manner:
        waiting, op = self._waiting, calls[0].op
        is_firm_barrier = op == "barrier" and (mode == "blocking" or self.rules.async_barrier_holds_host)
        is_timed = not self.is_nccl or waiting.has_watchdog or waiting.wait_holds_host
        timeout = self.timeouts.of_next_call(own) if is_timed else UNTIMED
        return Manner(
            self.is_nccl,
            mode,
            holds_host=device == HOST or is_firm_barrier or waiting.wait_holds_host,
            meets_on_host=waiting.checks_each_collective and op not in ("send", "recv"),
            timeout=0 if timeout == self._first_timeout else timeout.total_seconds(),
        )

    def _clock(self, own: timedelta | None) -> Clock:
        raises = not self.is_nccl or self._waiting.wait_holds_host
        raised_at = own if raises and own != self.timeout else None
        return Clock(current().engine.now, raised_at, self.is_nccl and self._waiting.has_watchdog)

    def _submit(self, calls: Sequence[Call], device: int, manner: Manner) -> Operation:
        if self.is_nccl and (graph := _cuda.capture_in_progress()):
            return CapturedOperation(graph, calls, lambda held: self._submit(held, device, manner))
        operation = operations.submit(calls, device, manner)
        self.timeouts.note_call(operation)
        self._unfinished = [other for other in (*self._unfinished, operation) if not other.done]
        return operation

    def transfer(self, op: str, tensor: Tensor, device: int, peer: int, tag: int) -> Work:
        if peer == self.index and self._batch is None:
            raise Misuse(f"{op}: rank {peer} cannot be its own peer")
        if not self.is_nccl and device != HOST:
            raise Misuse(f"{op}: Gloo cannot send or receive a tensor that is on a GPU")
        self.check(op, tensor)
        sides = ([tensor], []) if op == "send" else ([], [tensor])
        call = self.call(op, *sides, count=tensor.numel(), peer=peer, tag=tag)
        if self._batch is not None:
            self._batch.append(call)
            self._batch_device = device
            return Work([], [tensor])
        if not self.is_nccl and op == "send":
            self._announce(peer, tag)
        elif not self.is_nccl:
            self._received[peer, tag] += 1
        work = self.run([call], device, Options(), [tensor])
        work.sender = peer if op == "recv" else None
        return work

    def start_batch(self) -> None:
        if not self.is_nccl:
            raise Misuse("Backend gloo does not implement startCoalescing")
        self._batch, self._batched = [], []

    def end_batch(self) -> Work:
        batch, self._batch = self._batch, None
        if batch:
            self.calls += 1
            manner = self._manner(batch, self._batch_device, "batch", None)
            self._batched.append(self._submit(batch, self._batch_device, manner))
        return Work(self._batched, clock=self._clock(None))

    def _announce(self, peer: int, tag: int) -> None:
        """Lists a send where a receive from any source can find it."""
        self._space.set(f"{peer}/{tag}/{self._space.add(f'{peer}/{tag}', 1)}", str(self.index).encode())

    def find_sender(self, tag: int, wait: bool) -> int | None:
        """The first rank with a send to this one that no receive has been posted for."""
        sent: Counter[int] = Counter()
        for place in itertools.count(1):
            key = f"{self.index}/{tag}/{place}"
            if wait:
                self._space.wait(key)
            sender = self._space.get(key)
            if sender is None:
                break
            sent[int(sender)] += 1
            if sent[int(sender)] > self._received[int(sender), tag]:
                return int(sender)
        return None

    def monitored_barrier(self, timeout: timedelta | None, wait_all_ranks: bool) -> None:
        """It pairs with no other call, so it goes through the store."""
        if self.is_nccl:
            raise Misuse("Backend nccl does not support monitoredBarrier, only GLOO supports it")
        self._barriers += 1
        key, limit = f"monitored_barrier {self._barriers}", timeout_if_set(timeout)
        seconds = (self.timeout if limit is None else limit).total_seconds()
        if self.index != 0:
            self._space.set(f"{key}/{self.index}", b"")
            if not self._space.wait(key, self.timeout.total_seconds()):
                raise Misuse(
                    f"Rank {self.index} successfully reached monitoredBarrier, but rank 0 never replied"
                )
            return
        deadline = current().engine.now + seconds
        others = range(1, len(self.members))
        absent = (
            rank
            for rank in others
            if not self._space.wait(f"{key}/{rank}", max(deadline - current().engine.now, 0))
        )
        named = list(absent if wait_all_ranks else itertools.islice(absent, 1))
        if named:
            ranks = f"Ranks {', '.join(map(str, named))}" if wait_all_ranks else f"Rank {named[0]}"
            raise Misuse(f"[Rank 0]: {ranks} failed to pass monitoredBarrier in {seconds * 1000:.0f} ms")
        self._space.set(key, b"")

    def finish_calls(self) -> None:
        for operation in self._unfinished:
            operation.block("synchronize")


class AnySourceWork(Work):
    """A receive from any rank. It is posted as an ordinary one when a sender is known."""

    def __init__(self, link: Link, tensor: Tensor, tag: int) -> None:
        super().__init__([], [tensor])
        self._link, self._tag = link, tag
        current().part(_Links).unposted.append(self)

    def _post(self, wait: bool) -> bool:
        if self.sender is None:
            self.sender = self._link.find_sender(self._tag, wait)
            if self.sender is not None:
                unposted = current().part(_Links).unposted
                waiting = [work for work in unposted if work is not self]
                unposted.clear()
                self.operations = self._link.transfer(
                    "recv", self._results[0], HOST, self.sender, self._tag
                ).operations
                unposted.extend(waiting)
        return self.sender is not None

    def post_now(self) -> None:
        if not self._post(wait=False):
            wire.doubt("a receive from any source was pending during another call")

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._post(wait=True)
        return super().wait(timeout)

    def is_completed(self) -> bool:
        return self._post(wait=False) and super().is_completed()

    def source_rank(self) -> int:
        return -1 if self.sender is None else self.sender

    _source_rank = source_rank
