"""torch.distributed's stores, kept in the engine so that waiting for a key is part of the run."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch._C import _distributed_c10d as native

from .._rank import Rank, current, wire
from . import imitation
from .operations import FOR_EVER

_DEFAULT_TIMEOUT = timedelta(seconds=300)


def _stores(rank: Rank) -> list[Store]:
    """C++ holds stores without keeping their Python side alive."""
    return []


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class Space:
    """The engine's keys under one prefix."""

    def __init__(self, prefix: str) -> None:
        self.prefix = current().engine.era + prefix

    def set(self, key: str, value: bytes) -> None:
        # Digits stay digits, so that the engine can add to them.
        wire.store_set(self.prefix + key, value.decode("latin-1").encode("unicode_escape").decode())

    def get(self, key: str) -> bytes | None:
        found = wire.store_get(self.prefix + key)
        return found[0].encode().decode("unicode_escape").encode("latin-1") if found else None

    def add(self, key: str, amount: int) -> int:
        return int(wire.store_add(self.prefix + key, amount)[0])

    def wait(self, key: str, patience: float = FOR_EVER) -> bool:
        return wire.store_wait(self.prefix + key, patience) == ["1"]

    def erase(self, key: str) -> bool:
        return wire.store_erase(self.prefix + key) == ["1"]

    def keys(self) -> list[str]:
        return wire.store_keys(self.prefix)


class Store(dist.Store):
    """All stores that are made with one name, on any rank, hold the same keys."""

    def __init__(self, name: str, timeout: timedelta = _DEFAULT_TIMEOUT) -> None:
        super().__init__()
        self._space = Space(f"{name}:")
        self._queues = Space(f"{name} queue:")
        self.set_timeout(timeout)
        current().part(_stores).append(self)

    def set(self, key: str, value: str | bytes) -> None:
        self._space.set(key, _bytes(value))

    def get(self, key: str) -> bytes:
        self.wait([key])
        return self._space.get(key) or b""

    def add(self, key: str, value: int) -> int:
        return self._space.add(key, value)

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        current = self._space.get(key)
        if (current or b"") != _bytes(expected_value):
            return _bytes(expected_value) if current is None else current
        self.set(key, desired_value)
        return _bytes(desired_value)

    def check(self, keys: Sequence[str]) -> bool:
        return all(self._space.get(key) is not None for key in keys)

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        for key in keys:
            self._await(self._space, key, timeout)

    def _await(self, space: Space, key: str, timeout: timedelta | None = None) -> None:
        seconds = (self.timeout if timeout is None else timeout).total_seconds()  # type: ignore[attr-defined]
        if not space.wait(key, seconds or FOR_EVER):
            raise dist.DistStoreError(f"wait timeout after {seconds * 1000:.0f}ms, keys: /{key}")

    def delete_key(self, key: str) -> bool:
        return self._space.erase(key)

    def list_keys(self) -> list[str]:
        return self._space.keys()

    def num_keys(self) -> int:
        return len(self._space.keys())

    def append(self, key: str, value: str | bytes) -> None:
        self.set(key, (self._space.get(key) or b"") + _bytes(value))

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        return [self.get(key) for key in keys]

    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        for key, value in zip(keys, values, strict=True):
            self.set(key, value)

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> Store:
        return self

    def queue_push(self, key: str, value: str | bytes) -> None:
        self._queues.set(f"{key}/{self._queues.add(f'{key}/pushed', 1)}", _bytes(value))

    def queue_pop(self, key: str, block: bool = True) -> bytes:
        if not block and self.queue_len(key) == 0:
            raise dist.QueueEmptyError("queue is empty")
        item = f"{key}/{self._queues.add(f'{key}/popped', 1)}"
        self._await(self._queues, item)
        return self._queues.get(item) or b""

    def queue_len(self, key: str) -> int:
        return max(0, self._queues.add(f"{key}/pushed", 0) - self._queues.add(f"{key}/popped", 0))


class TCPStore(Store):
    """Opens no port."""

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = _DEFAULT_TIMEOUT,
        wait_for_workers: bool = True,
        multi_tenant: bool = False,
        master_listen_fd: int | None = None,
        use_libuv: bool = True,
        **encryption: Any,
    ) -> None:
        self.host, self.libuvBackend = host_name, use_libuv
        self.port = port or 40000 + Space("hangfuzz/").add("ports", 1)
        super().__init__(f"port {self.port}", timeout)
        if wait_for_workers and world_size is not None and world_size > 0 and current().engine.is_rank:
            workers = Space(f"port {self.port} workers:")
            workers.set(str(workers.add("count", 1)), b"")
            if is_master:
                self._await(workers, str(world_size))


class FileStore(Store):
    def __init__(self, file_name: str, world_size: int = -1) -> None:
        self.path = file_name
        super().__init__(f"file {file_name}")


_INHERITED = ("set_timeout", "timeout", "barrier")  # C++ makes its barrier of `add`, `set` and `wait`.
imitation.imitate(Store, native.Store, _INHERITED, own=["_await"])
imitation.imitate(TCPStore, native.TCPStore, _INHERITED)
imitation.imitate(FileStore, native.FileStore, _INHERITED)
