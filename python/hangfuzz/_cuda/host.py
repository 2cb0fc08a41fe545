"""The state of the simulated GPUs, and what they tell the rank that owns them.

It is the process's and not a `Rank`'s, as torch's modes are, and every operator reads it.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Protocol

Runner = Callable[[Any, Any, dict[str, Any]], Any]  # Takes an operator and its arguments.


class Listener:
    """Hears where a real host would block. The defaults suit a GPU that is never behind.

    A stream is a number, unique on its device; 0 is the default stream.
    """

    def block_on_stream(self, device: int, stream: int) -> None:
        """The host waits for all that is queued on a stream. Called at every read of a value."""

    def block_on_device(self, device: int) -> None:
        """The host waits for all streams of a device."""

    def record_event(self, device: int, stream: int) -> object:
        """Returns a mark that stands for all that is queued on the stream now."""
        return None

    def wait_event(self, device: int, stream: int, mark: object) -> None:
        """Later work on the stream waits for a mark. The host goes on."""

    def block_on_event(self, mark: object) -> None:
        """The host waits for a mark."""

    def event_done(self, mark: object) -> bool:
        """Whether the work before a mark has finished."""
        return True

    def await_arrival(self, arrival: object) -> None:
        """The host needs the values of an `Arrival`. Must deliver them before it returns."""


class UseWatcher(Protocol):
    def may_object(self) -> bool:
        """False if no use on the current stream is worth showing."""

    def see(self, reads: Sequence[Any], writes: Sequence[Any]) -> None:
        """An operator is about to use these tensors."""


class Host:
    def __init__(self) -> None:
        self.listener = Listener()
        self.node_size = 0
        self.visible: list[int] | None = None  # CUDA reads its variable at first use, and never again.
        self.generators: dict[int, Any] = {}  # The default one of each GPU.
        self.streams_made = 0
        self.shows_gpus = False
        self.run_operator: Runner = lambda op, args, kwargs: op(*args, **kwargs)
        self.replaces_arithmetic = False
        self.out_of_turn = 0  # Above zero while operators are tried or replayed, away from their lines.
        # The work that waits for a collective, and how much of it reads and writes each storage.
        self.jobs: list[Any] = []
        self.readers: Counter[int] = Counter()
        self.writers: Counter[int] = Counter()
        self.is_replaying = False
        self.use_watcher: UseWatcher | None = None
        self.made_up_kernel = ""  # The last one whose results were made up.
        # By address: a reducer takes no attributes or weak references.
        self.reducer_places: dict[int, int] = {}


class _Capturing(threading.local):
    graph: Any = None  # The `Recording` that this thread's work goes to.


host = Host()
capturing = _Capturing()
