"""Decides which HTTP requests are really made, and answers the others from the recording.

A download is played again, not left in a cache, so the script writes its files in every run and its ranks
race on them as they would. A request that may change something is made by the first run alone.
"""

from __future__ import annotations

import json
import os
import urllib.parse
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._rank import Rank, current
from .connections import Connections
from .recording import Recording

_VARIABLE = "HANGFUZZ_RECORDING"
_HARMLESS = ("GET", "HEAD", "OPTIONS")


class Head(NamedTuple):
    status: int
    reason: str
    headers: list[tuple[str, str]]


Answer = tuple[Head, Iterator[bytes]]
Ask = Callable[[], Answer]


class Exchanges:
    def __init__(self, rank: Rank) -> None:
        self.recording = Recording(os.environ[_VARIABLE]) if _VARIABLE in os.environ else None
        self.asked: Counter[object] = Counter()

    def is_first_run(self) -> bool:
        return self.recording is not None and self.recording.is_first_run()


class Exchange:
    """One request. `is_live` says whether it is to be sent."""

    def __init__(self, method: str, url: str, part: str | None) -> None:
        exchanges, self._connections = current().part(Exchanges), current().part(Connections)
        assert exchanges.recording is not None
        self._recording = exchanges.recording
        self.is_harmless = method in _HARMLESS
        self._host = urllib.parse.urlsplit(url).hostname
        self._like = method, self._host
        request = method, url, part, None if self.is_harmless else os.environ.get("RANK")
        self._key = request, exchanges.asked[request]
        exchanges.asked[request] += 1

        self._entry = self._recording.get(self._key)
        if self._entry is None and not exchanges.is_first_run():
            # A run that polls for longer than the first did, or saves under another name.
            earlier = (
                self._recording.get((request, count)) for count in reversed(range(exchanges.asked[request]))
            )
            self._entry = next(filter(None, earlier), None)
            if self._entry is None and not self.is_harmless:
                self._entry = self._recording.get(self._like) or b""
        self.is_live = self._entry is None

    def answer(self, ask: Ask) -> Answer:
        """`ask` makes the request, or finishes making it."""
        if not self.is_harmless:
            self._connections.note(f"what the script sends to {self._host} is sent by the first run alone")
        if self._entry == b"":
            return Head(200, "OK", [("Content-Type", "application/json")]), iter([b"{}"])
        if self._entry is not None:
            body, status, reason, headers = json.loads(self._entry)
            return Head(status, reason, [(name, value) for name, value in headers]), self._replay(body, ask)
        with self._connections.recorded():
            head, pieces = ask()
        body = os.urandom(8).hex()
        recorded = self._record(body, pieces, 0)
        if not self.is_harmless:  # It cannot be asked for the rest later.
            recorded = iter(list(recorded))
        for key in (self._key, self._like):
            self._recording.put(json.dumps([body, *head]).encode(), key)
        return head, recorded

    def _record(self, body: str, pieces: Iterator[bytes], skip: int) -> Iterator[bytes]:
        """Records no more than the script reads, since a stream may be far longer."""
        offset = 0
        for whole in pieces:
            piece, start, offset = whole[max(skip - offset, 0) :], max(skip, offset), offset + len(whole)
            if piece:
                self._recording.put(piece, body, start)
                yield piece
        self._recording.put(b"", body, offset)

    def _replay(self, body: str, ask: Ask) -> Iterator[bytes]:
        offset = 0
        while piece := self._recording.get(body, offset):
            offset += len(piece)
            yield piece
        if piece is None and self.is_harmless:
            with self._connections.recorded():
                _, pieces = ask()
            yield from self._record(body, pieces, offset)
