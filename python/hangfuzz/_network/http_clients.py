"""Routes requests through `exchanges`: those of http.client (so urllib, requests and boto3), and of httpx."""

from __future__ import annotations

import functools
import http.client
import io
import re
import socket
import sys
import types
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .._base.events import Function
from .._hooks import network
from .._rank import current
from . import addresses
from .connections import Connections
from .exchanges import Answer, Exchange, Head

_PIECE = 1 << 18
_REQUEST_LINE = re.compile(rb"([A-Z]+) (\S+) HTTP/1\.[01]\r\n")
_RANGE = re.compile(rb"\r\nrange: *([^\r]*)", re.IGNORECASE)
_OF_ONE_CONNECTION = ("connection", "transfer-encoding")
_IDLE = vars(http.client)["_CS_IDLE"]


@dataclass
class _Request:
    """One that a connection is making."""

    exchange: Exchange
    method: str
    held: list[Any] = field(default_factory=list)  # What would have been sent.
    nobody: socket.socket | None = None  # The far end of a socket that stands in for the connection's.


class _Pieces(io.RawIOBase):
    def __init__(self, first: bytes, rest: Iterator[bytes]) -> None:
        self._piece, self._rest = memoryview(first), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._piece = self._piece or memoryview(next(self._rest, b""))
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size


def _begin(connection: Any, data: object) -> _Request | None:
    line = _REQUEST_LINE.match(data) if isinstance(data, bytes) else None
    if line is None or line[1] == b"CONNECT":
        return None
    method, target = line[1].decode(), line[2].decode(errors="replace")
    host, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
    url = f"//{f'[{host}]' if ':' in host else host}:{port}{target}" if target.startswith("/") else target
    if addresses.is_loopback(urllib.parse.urlsplit(url).hostname or ""):
        return None
    part = _RANGE.search(line.string.partition(b"\r\n\r\n")[0])
    request = _Request(Exchange(method, url, part and part[1].decode(errors="replace")), method)
    if not request.exchange.is_live and connection.sock is None:
        connection.sock, request.nobody = socket.socketpair()
    return request


def _put_request(proceed: Function, connection: Any, *args: Any, **kwargs: Any) -> None:
    proceed(connection, *args, **kwargs)
    connection._hangfuzz_request, connection._hangfuzz_is_new = None, True


def _send(proceed: Function, connection: Any, data: Any) -> None:
    if vars(connection).pop("_hangfuzz_is_new", False):
        connection._hangfuzz_request = _begin(connection, data)
    request = getattr(connection, "_hangfuzz_request", None)
    if request is None or request.exchange.is_live:
        with current().part(Connections).recorded():
            proceed(connection, data)
    elif request.exchange.is_harmless:
        request.held.append(data)


def _hang_up(connection: Any) -> None:
    """A response keeps its socket open for as long as it needs it."""
    vars(connection).update(_HTTPConnection__response=None, _HTTPConnection__state=_IDLE)
    link, connection.sock = connection.sock, None
    if link is not None:
        link.close()


def _get_response(proceed: Function, connection: Any) -> Any:
    request = vars(connection).pop("_hangfuzz_request", None)
    if request is None:
        return proceed(connection)

    def ask() -> Answer:
        own = connection
        if request.held:  # By now the script may be using its connection for something else.
            own = object.__new__(type(connection))
            vars(own).update(vars(connection), sock=None, _hangfuzz_request=None, _hangfuzz_is_new=False)
            for data in request.held:
                own.send(data)
            vars(own).update(_HTTPConnection__response=None, _HTTPConnection__state="Request-sent")
        response = proceed(own)
        _hang_up(own)
        pieces = iter(functools.partial(response.read1, _PIECE), b"")
        return Head(response.status, response.reason, response.getheaders()), pieces

    head, pieces = request.exchange.answer(ask)
    _hang_up(connection)
    if request.nobody is not None:
        request.nobody.close()
    lines = [f"HTTP/1.1 {head.status} {head.reason}", "Connection: close"]
    lines += [f"{name}: {value}" for name, value in head.headers if name.lower() not in _OF_ONE_CONNECTION]
    file = io.BufferedReader(_Pieces("\r\n".join([*lines, "", ""]).encode("latin-1"), pieces))
    response = connection.response_class(
        types.SimpleNamespace(makefile=lambda mode: file), method=request.method
    )
    response.begin()
    return response


def _connect(proceed: Function, *args: Any) -> Any:
    with current().part(Connections).recorded():
        return proceed(*args)


def _handle_httpx(package: str, proceed: Function, transport: Any, request: Any) -> Any:
    if addresses.is_loopback(request.url.host):
        return proceed(transport, request)
    httpx = sys.modules[package]
    sources: list[Any] = []

    class Body(httpx.SyncByteStream):  # type: ignore[misc, name-defined]
        def __iter__(self) -> Iterator[bytes]:
            return pieces

        def close(self) -> None:
            for source in sources:
                source.close()

    def ask() -> Answer:
        response = proceed(transport, request)
        sources.append(response)
        head = Head(response.status_code, response.reason_phrase, response.headers.multi_items())
        return head, iter(response.stream)

    head, pieces = Exchange(request.method, str(request.url), request.headers.get("range")).answer(ask)
    return httpx.Response(head.status, headers=head.headers, stream=Body())


def install() -> None:
    network.HTTP_REQUEST.subscribe(_put_request)
    network.HTTP_SEND.subscribe(_send)
    network.HTTP_RESPONSE.subscribe(_get_response)
    network.URLLIB3_CONNECT.subscribe(_connect)  # It shakes hands before it knows the request.
    for package, hook in network.HTTPX_REQUESTS.items():
        hook.subscribe(functools.partial(_handle_httpx, package))
