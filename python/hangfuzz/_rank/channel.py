"""The link to the engine. script/channel.hpp is the other end."""

from __future__ import annotations

import socket
import struct

PARENTS_LINK = 3  # The descriptor that a warm parent is started with.
_LENGTH = struct.Struct("=I")
_MAX_DESCRIPTORS = 3


class Channel:
    """Carries messages, each a list of fields of text."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)
        self._unsent: list[bytes] = []

    @staticmethod
    def frame(*fields: object) -> bytes:
        texts = ["1" if field is True else "0" if field is False else f"{field}" for field in fields]
        text = "\0".join(texts)
        if text.count("\0") >= len(texts):
            text = "\0".join(part.replace("\0", " ") for part in texts)
        body = (text + "\0").encode(errors="backslashreplace")
        return _LENGTH.pack(len(body)) + body

    def post(self, *fields: object) -> None:
        """Queues a message that has no answer. It leaves with the next one that is sent."""
        self._unsent.append(self.frame(*fields))

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, *fields: object) -> None:
        unsent, self._unsent = self._unsent, []
        self._socket.sendall(b"".join((*unsent, self.frame(*fields))))

    def send_first(self, *fields: object) -> None:
        """Sends a message ahead of those that are queued."""
        self._socket.sendall(self.frame(*fields))

    def receive(self) -> list[str]:
        """Raises EOFError once the engine has gone."""
        return self._finish(self._socket.recv(4096))

    def receive_with_descriptors(self) -> tuple[list[str], list[int]]:
        data, descriptors, _, _ = socket.recv_fds(self._socket, 4096, _MAX_DESCRIPTORS)
        return self._finish(data), descriptors

    def _finish(self, data: bytes) -> list[str]:
        # The engine sends one message and then waits, so nothing follows this one.
        while len(data) < _LENGTH.size or len(data) < _LENGTH.size + _LENGTH.unpack_from(data)[0]:
            more = self._socket.recv(1 << 20)
            if not more:
                raise EOFError
            data += more
        return data[_LENGTH.size :].decode(errors="surrogateescape").split("\0")[:-1]

    def close(self) -> None:
        self._socket.close()
