"""What a rank and the engine have exchanged since its spec, kept so that a copy of it can do so again."""

from __future__ import annotations

import ctypes
import hashlib
from typing import NamedTuple

from .channel import Channel

_MAX_EVENTS = 50_000
_MAX_PAYLOAD_BYTES = 512 << 20


class _Stored(NamedTuple):
    address: int
    values: bytes


class _Loaded(NamedTuple):
    address: int
    size: int
    digest: bytes


def _digest(address: int, size: int) -> bytes:
    return hashlib.sha256((ctypes.c_char * size).from_address(address)).digest()


class Transcript:
    def __init__(self) -> None:
        # Bytes are what was sent, and a list is what was received.
        self._events: list[bytes | list[str] | _Stored | _Loaded] = []
        self._payload_bytes = 0
        self.is_complete = True

    def spoil(self) -> None:
        """The rank has learnt something that a copy of it would not."""
        self.is_complete = False

    def _has_room(self, payload_bytes: int = 0) -> bool:
        self._payload_bytes += payload_bytes
        self.is_complete &= len(self._events) < _MAX_EVENTS and self._payload_bytes <= _MAX_PAYLOAD_BYTES
        return self.is_complete

    def sent(self, data: bytes) -> None:
        if self._has_room():
            self._events.append(data)

    def received(self, message: list[str]) -> None:
        self.is_complete &= message[0] == "answer"  # What an interruption does is not kept.
        if self._has_room():
            self._events.append(message)

    def stored(self, address: int, size: int) -> None:
        if self._has_room(size):
            self._events.append(_Stored(address, ctypes.string_at(address, size)))

    def loaded(self, address: int, size: int) -> None:
        if self._has_room(size):
            self._events.append(_Loaded(address, size, _digest(address, size)))

    def replay(self, channel: Channel) -> bool:
        """Returns False as soon as the engine answers otherwise than it did, in words or in values."""
        for event in self._events:
            if isinstance(event, bytes):
                channel.send_bytes(event)
            elif isinstance(event, _Stored):
                ctypes.memmove(event.address, event.values, len(event.values))
            elif isinstance(event, _Loaded):
                if _digest(event.address, event.size) != event.digest:
                    return False
            elif (message := channel.receive()) != event:
                while message[0] != "answer":
                    channel.send_bytes(channel.frame("resume"))
                    message = channel.receive()
                return False
        return True
