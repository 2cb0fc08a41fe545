"""CUDA streams and events. Work runs at once, so they only tell the listener about order."""

from __future__ import annotations

import threading
import time
from typing import Any

import torch

from .._base.events import returning
from . import devices
from .host import capturing, host
from .patching import replace, supply

_CUDA_DEVICE_TYPE = 1
_SHORTEST_INTERVAL_MS = 0.001  # Scripts divide by what they measure.


class _Current(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, int] = {}


_current = _Current()


def current_stream(device: int) -> int:
    """The number of this thread's current stream on a GPU; 0 is the default stream."""
    return _current.by_device.get(device, 0)


def is_current_stream(stream: tuple[int, int]) -> bool:
    """It is given as a device and a number."""
    return current_stream(stream[0]) == stream[1]


def has_own_streams() -> bool:
    return host.streams_made > 0


def make_current(device: int, stream: int) -> None:
    _current.by_device[device] = stream


def check_not_capturing() -> None:
    if capturing.graph:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


def block_on_current_stream(device: int) -> None:
    if not capturing.graph:  # Compiled code, which runs eagerly here, would hold its constants already.
        host.listener.block_on_stream(device, current_stream(device))


class Stream:
    device_type = _CUDA_DEVICE_TYPE

    def __new__(cls, device: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_for_gpu = device is None or devices.gpu_named(device) is not None
        return super().__new__(cls) if is_for_gpu else torch._C.Stream(device, *args, **kwargs)

    def __init__(
        self,
        device: Any = None,
        priority: int = 0,
        *,
        stream_id: int | None = None,
        device_index: int | None = None,
        device_type: int = _CUDA_DEVICE_TYPE,
    ) -> None:
        self.device_index = devices.require_gpu(device if device_index is None else device_index)
        host.streams_made += stream_id is None
        self.stream_id = self.cuda_stream = host.streams_made if stream_id is None else stream_id
        self.priority = priority
        self._outer: list[Any] = []

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", self.device_index)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        return self.record_event().query()

    def synchronize(self) -> None:
        check_not_capturing()
        host.listener.block_on_stream(self.device_index, self.stream_id)

    def is_capturing(self) -> bool:
        return capturing.graph is not None

    def __enter__(self) -> Stream:
        self._outer.append(torch.cuda.stream(self))  # type: ignore[arg-type]
        self._outer[-1].__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._outer.pop().__exit__(*error)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.stream_id:#x}>"

    def _identity(self) -> tuple[int, int]:
        return self.device_index, self.stream_id


class Event:
    def __init__(self, *options: Any, **named_options: Any) -> None:
        self.device: torch.device | None = None  # Until it is recorded.
        self._mark: object = None
        self._seconds = 0.0

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or _stream_on(None)
        if capturing.graph:
            capturing.graph.add(self.record, stream.stream_id)
            return
        self.device = stream.device
        self._mark = host.listener.record_event(stream.device_index, stream.stream_id)
        self._seconds = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        if capturing.graph:
            capturing.graph.add(self.wait, stream and stream.stream_id)
        elif self.device is not None:
            stream = stream or _stream_on(None)
            host.listener.wait_event(stream.device_index, stream.stream_id, self._mark)

    def query(self) -> bool:
        return self.device is None or host.listener.event_done(self._mark)

    def synchronize(self) -> None:
        if self.device is not None:
            host.listener.block_on_event(self._mark)

    def elapsed_time(self, end_event: Event) -> float:
        if self.device is None or end_event.device is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._seconds - self._seconds) * 1000 or _SHORTEST_INTERVAL_MS


def _stream_on(device: Any = None) -> Stream:
    index = devices.require_gpu(device)
    return Stream(index, stream_id=current_stream(index))


def _set_stream(stream: Stream | None) -> None:
    if stream is not None:
        devices.exchange_device(stream.device_index)
        make_current(stream.device_index, stream.stream_id)


def _synchronize(device: Any = None) -> None:
    check_not_capturing()
    host.listener.block_on_device(devices.require_gpu(device))


def install() -> None:
    replace("torch.cuda:", ("torch", "torch.cuda.streams"), Stream=Stream, Event=Event)
    replace("torch:Tensor.", record_stream=returning(None))
    replace(
        "torch.cuda:",
        current_stream=_stream_on,
        default_stream=lambda device=None: Stream(device, stream_id=0),
        set_stream=_set_stream,
        synchronize=_synchronize,
    )
    supply(
        torch._C,
        _accelerator_getStream=_stream_on,
        _accelerator_setStream=_set_stream,
        _accelerator_synchronizeDevice=_synchronize,
    )
