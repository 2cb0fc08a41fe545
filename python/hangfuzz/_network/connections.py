"""Refuses connections beyond loopback, and names the line that asked for each.

Python's own are stopped here, where the host still has its name. The sandbox stops those of native code and
of child processes, and sends a signal, whose handler finds the user's line still on the stack.
"""

from __future__ import annotations

import errno
import functools
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._base.events import Function
from .._base.failures import summary_of
from .._hooks import network
from .._rank import Rank
from .._rank.sites import Site
from . import addresses

NOTICE = signal.SIGRTMAX - 1  # The sandbox sends it.
_ADVICE = "give --allow-network to let it through"
_MAX_REFUSALS = 1000  # In a row. Sleeping costs nothing here, so a loop that retries would never end.
_OFFLINE_ERRORS = ("OfflineModeIsEnabled", "LocalEntryNotFoundError")


class _Refusal(NamedTuple):
    text: str
    site: Site
    calls: int  # The distributed calls that came before it.


def _placed(text: str, site: Site) -> str:
    return f"{site.file}:{site.line}: {text}" if site.file else text


def _text_of(host: object) -> str:
    return host.decode(errors="replace") if isinstance(host, (bytes, bytearray)) else str(host or "")


class Connections:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._is_allowed = rank, rank.job.allow_network
        self._latest: _Refusal | None = None
        self._in_a_row = 0
        self._notes: set[str] = set()
        self._names: dict[str, str] = {}  # By address.
        self._seen: set[tuple[str, int]] = set()  # Where Python itself has been allowed to connect.
        self._thread = threading.local()
        self._take_destinations: Callable[[], list[tuple[str, int]]] = list
        for name, hook in network.SENDS.items():
            hook.subscribe(functools.partial(self._send, name))
        for hook in () if self._is_allowed else network.LOOKUPS:
            hook.subscribe(self._look_up)
        rank.started.subscribe(self._start)
        rank.ending.subscribe(self.hear_from_sandbox)

    def listen_to(self, take_destinations: Callable[[], list[tuple[str, int]]]) -> list[int]:
        """Takes the way to ask the sandbox what it has stopped. Returns the ports of local proxies."""
        self._take_destinations = take_destinations
        return list(addresses.proxy_ports())

    def _start(self, number: int) -> None:
        signal.signal(NOTICE, self.hear_from_sandbox)
        signal.siginterrupt(NOTICE, False)
        self._tell_notes()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Around connections that later runs will not make again."""
        outer, self._thread.is_recorded = getattr(self._thread, "is_recorded", False), True
        try:
            yield
        finally:
            self._thread.is_recorded = outer

    def note(self, text: str) -> Site:
        """Puts a remark about the current line in the result. One made out of turn waits for the rank."""
        site = self._rank.sites.describe_stack()
        self._notes.add(_placed(text, site))
        self._tell_notes()
        return site

    def _tell_notes(self) -> None:
        while self._notes and self._rank.driver.is_active():
            self._rank.driver.note(self._notes.pop())

    def _refuse(self, what: str) -> str:
        text = f"hangfuzz refused {what}; {_ADVICE}"
        site, calls = self.note(text), self._rank.driver.calls
        self._in_a_row = self._in_a_row + 1 if self._latest is not None and self._latest.calls == calls else 1
        self._latest = _Refusal(text, site, calls)
        if self._in_a_row > _MAX_REFUSALS and self._rank.driver.is_active():
            self._rank.driver.unsupported(text, site)
        return _placed(text, site)

    def _describe(self, host: str, port: int) -> str:
        if port == addresses.NAME_SERVICE_PORT:
            return "a name lookup"
        name = self._names.get(host, host)
        proxy = "the proxy at " if addresses.is_loopback(host) else ""
        return f"a connection to {proxy}{f'[{name}]' if ':' in name else name}:{port}"

    def _note_unrecorded(self, host: str, port: int) -> None:
        if port not in (0, addresses.NAME_SERVICE_PORT):  # libc connects to port 0 to choose among addresses.
            self.note(f"{self._describe(host, port)} cannot be recorded, so every run makes it again")

    def _send(self, name: str, proceed: Function, link: socket.socket, *args: Any) -> Any:
        """Stands for the methods whose last argument is an address."""
        address = args[-1] if args and link.family in (socket.AF_INET, socket.AF_INET6) else None
        if not isinstance(address, tuple) or len(address) < 2 or not isinstance(address[1], int):
            return proceed(link, *args)
        host, port = _text_of(address[0]), address[1]
        if not addresses.is_outside(host, port):
            return proceed(link, *args)
        if self._is_allowed:
            self._seen.add((host, port))
            if not getattr(self._thread, "is_recorded", False):
                self._note_unrecorded(host, port)
            return proceed(link, *args)
        message = self._refuse(self._describe(host, port))
        if name == "connect_ex":
            return errno.ENETUNREACH
        raise OSError(errno.ENETUNREACH, message)

    def _look_up(self, proceed: Function, host: Any = None, *args: Any, **kwargs: Any) -> Any:
        name = _text_of(host)
        address = addresses.address_of(name)
        if address is None:
            raise socket.gaierror(socket.EAI_NONAME, self._refuse(f"a connection to {name}"))
        if not addresses.is_loopback(address):
            self._names.setdefault(address, name)
        return proceed(host if addresses.needs_no_server(name) else address, *args, **kwargs)

    def hear_from_sandbox(self, *unused: object) -> None:
        for host, port in self._take_destinations():
            if not self._is_allowed and port != 0:
                self._refuse(self._describe(host, port))
            elif (host, port) not in self._seen:
                self._note_unrecorded(host, port)
        self._tell_notes()

    def end_if_to_blame(self, errors: Sequence[BaseException], site: Site) -> None:
        """A rank that fails for want of the network has not failed as it would in its job."""
        if self._is_allowed:
            return
        self.hear_from_sandbox()
        is_named = any(_ADVICE in str(error) for error in errors)
        if self._latest is not None and (is_named or self._latest.calls == self._rank.driver.calls):
            cause = (
                self._latest.text
                if is_named
                else f"{self._latest.text}. The script then failed: {summary_of(errors[0])}"
            )
            self._rank.driver.unsupported(cause, self._latest.site if self._latest.site.file else site)
        if is_named:  # In a loader's worker.
            line = next(line for error in errors for line in str(error).splitlines() if _ADVICE in line)
            self._rank.driver.unsupported(line, site)
        if any(
            type(error).__name__ in _OFFLINE_ERRORS or _OFFLINE_ERRORS[0] in str(error) for error in errors
        ):
            cause = f"the script needs a model hub, which hangfuzz has put offline; {_ADVICE}"
            self._rank.driver.unsupported(f"{cause}: {summary_of(errors[0])}", site)
