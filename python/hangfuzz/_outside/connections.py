"""Refuses connections beyond loopback, and names the line that asked for each.

Python's own are stopped here, where the host still has its name. The sandbox stops those of native code and
of child processes, and sends a signal, whose handler finds the user's line still on the stack.
"""

from __future__ import annotations

import errno
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .. import _sandbox
from .._script.failures import summary_of
from .._script.patching import Function, wrap
from .._sim import engine, sites
from .._vary import points
from . import places

_NOTICE = signal.SIGRTMAX - 1
_ADVICE = "give --allow-network to let it through"
_MOST_REFUSALS = 1000  # In a row. Sleeping costs nothing here, so a loop that retries would never end.
_OFFLINE_ERRORS = ("OfflineModeIsEnabled", "LocalEntryNotFoundError")


class _Refusal(NamedTuple):
    text: str
    site: sites.Site
    calls: int  # The distributed calls that came before it.


_is_allowed = False
_latest: _Refusal | None = None
_in_a_row = 0
_notes: set[str] = set()
_names: dict[str, str] = {}  # By address.
_seen: set[tuple[str, int]] = set()  # Where Python itself has been allowed to connect.
_thread = threading.local()


@contextmanager
def recorded() -> Iterator[None]:
    """Around connections that later runs will not make again."""
    outer, _thread.is_recorded = getattr(_thread, "is_recorded", False), True
    try:
        yield
    finally:
        _thread.is_recorded = outer


def _placed(text: str, site: sites.Site) -> str:
    return f"{site.file}:{site.line}: {text}" if site.file else text


def note(text: str) -> sites.Site:
    """Puts a remark about the current line in the result. A thread's or a launcher's waits for its rank."""
    site = sites.describe_stack()
    _notes.add(_placed(text, site))
    _tell_notes()
    return site


def _tell_notes() -> None:
    while _notes and engine.on_main_thread_of_rank():
        engine.tell("note", _notes.pop())


def _refuse(what: str) -> str:
    global _latest, _in_a_row
    text = f"hangfuzz refused {what}; {_ADVICE}"
    site, calls = note(text), points.chooser.calls
    _in_a_row = _in_a_row + 1 if _latest is not None and _latest.calls == calls else 1
    _latest = _Refusal(text, site, calls)
    if _in_a_row > _MOST_REFUSALS and engine.on_main_thread_of_rank():
        engine.unsupported(text, site)
    return _placed(text, site)


def _describe(host: str, port: int) -> str:
    if port == places.NAME_SERVICE_PORT:
        return "a name lookup"
    name = _names.get(host, host)
    proxy = "the proxy at " if places.is_loopback(host) else ""
    return f"a connection to {proxy}{f'[{name}]' if ':' in name else name}:{port}"


def _note_unrecorded(host: str, port: int) -> None:
    if port not in (0, places.NAME_SERVICE_PORT):  # libc connects to port 0 to choose among addresses.
        note(f"{_describe(host, port)} cannot be recorded, so every run makes it again")


def _text_of(host: object) -> str:
    return host.decode(errors="replace") if isinstance(host, (bytes, bytearray)) else str(host or "")


def _send(original: Function, link: socket.socket, *args: Any) -> Any:
    """Stands for the methods whose last argument is an address."""
    address = args[-1] if args and link.family in (socket.AF_INET, socket.AF_INET6) else None
    if not isinstance(address, tuple) or len(address) < 2 or not isinstance(address[1], int):
        return original(link, *args)
    host, port = _text_of(address[0]), address[1]
    if not places.is_outside(host, port):
        return original(link, *args)
    if _is_allowed:
        _seen.add((host, port))
        if not getattr(_thread, "is_recorded", False):
            _note_unrecorded(host, port)
        return original(link, *args)
    message = _refuse(_describe(host, port))
    if original.__name__ == "connect_ex":
        return errno.ENETUNREACH
    raise OSError(errno.ENETUNREACH, message)


def _look_up(original: Function, host: Any = None, *args: Any, **kwargs: Any) -> Any:
    name = _text_of(host)
    address = places.address_of(name)
    if address is None:
        raise socket.gaierror(socket.EAI_NONAME, _refuse(f"a connection to {name}"))
    if not places.is_loopback(address):
        _names.setdefault(address, name)
    return original(host if places.needs_no_server(name) else address, *args, **kwargs)


def hear_from_sandbox(*unused: object) -> None:
    for host, port in _sandbox.take_destinations():
        if not _is_allowed and port != 0:
            _refuse(_describe(host, port))
        elif (host, port) not in _seen:
            _note_unrecorded(host, port)
    _tell_notes()


def end_if_to_blame(errors: Sequence[BaseException], site: sites.Site) -> None:
    """A rank that fails for want of the network has not failed as it would in its job."""
    if _is_allowed:
        return
    hear_from_sandbox()
    is_named = any(_ADVICE in str(error) for error in errors)
    if _latest is not None and (is_named or _latest.calls == points.chooser.calls):
        cause = (
            _latest.text if is_named else f"{_latest.text}. The script then failed: {summary_of(errors[0])}"
        )
        engine.unsupported(cause, _latest.site if _latest.site.file else site)
    if is_named:  # In a loader's worker.
        line = next(line for error in errors for line in str(error).splitlines() if _ADVICE in line)
        engine.unsupported(line, site)
    if any(type(error).__name__ in _OFFLINE_ERRORS or _OFFLINE_ERRORS[0] in str(error) for error in errors):
        cause = f"the script needs a model hub, which hangfuzz has put offline; {_ADVICE}"
        engine.unsupported(f"{cause}: {summary_of(errors[0])}", site)


def install(is_allowed: bool) -> None:
    global _is_allowed
    _is_allowed = is_allowed
    _sandbox.watch_network(not is_allowed, _NOTICE, places.proxy_ports())
    for name in ("connect", "connect_ex", "sendto", "sendmsg"):
        wrap(socket.socket, name, _send)
    if not is_allowed:
        for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
            wrap(socket, name, _look_up)


def start() -> None:
    signal.signal(_NOTICE, hear_from_sandbox)
    signal.siginterrupt(_NOTICE, False)
    _tell_notes()
