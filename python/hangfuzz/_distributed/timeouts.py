"""How long each call of a group may take."""

from __future__ import annotations

from datetime import timedelta

from .operations import Operation

# For a wait that nothing times. Without any end, a rank that polls meanwhile would keep the run going.
UNTIMED = timedelta(days=1)


class Timeouts:
    def __init__(self, timeout: timedelta) -> None:
        self.of_group = timeout
        self._unclaimed = timedelta(0)
        self._extensions: list[tuple[Operation, timedelta]] = []

    def extend(self, extension: timedelta) -> None:
        """For the calls that are made until the next one has completed."""
        self._unclaimed += extension

    def of_next_call(self, own: timedelta | None) -> timedelta:
        self._extensions = [entry for entry in self._extensions if not entry[0].done]
        return sum((extension for _, extension in self._extensions), (own or self.of_group) + self._unclaimed)

    def note_call(self, operation: Operation) -> None:
        if self._unclaimed:
            self._extensions.append((operation, self._unclaimed))
            self._unclaimed = timedelta(0)
