"""What the simulated GPUs tell the rank that owns them."""

from __future__ import annotations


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

    def unsupported(self, cause: str) -> None:
        """The script needs something that is not simulated."""


listener = Listener()
