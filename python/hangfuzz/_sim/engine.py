"""This process's conversation with the engine. The process runs only between its questions."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import NoReturn

from .._script.lifetime import exit_now, flush_output
from . import sites, threads, transcript
from .status_page import at_users_line, page
from .wire import Channel

now = 0.0  # Virtual seconds since the job began, as of the last answer.
questions = 0
era = ""  # Sets the groups and stores of a launcher's later ranks apart from those of its earlier ones.
listeners: dict[str, Callable[[list[str]], None]] = {}  # For completed calls, and for interruptions.
# Takes the verb. It is called only while there is a transcript.
before_question: Callable[[str], None] = lambda verb: None  # noqa: E731

_channel: Channel | None = None
_is_rank = False
_speaking = threading.RLock()
_is_asking = False
_site_numbers: dict[object, int] = {}


def connect(channel: Channel, is_rank: bool) -> None:
    """A launcher is no rank: all that it may do is `tell` and end."""
    global _channel, _is_rank
    _channel, _is_rank = channel, is_rank
    if is_rank:
        _await_answer()


def _disconnect() -> None:
    """A loader's worker must neither speak for its rank nor hide the rank's death."""
    global _channel, _is_rank
    if _channel is not None and _is_rank:
        _channel.close()
    _channel, _is_rank, transcript.current = None, False, None


os.register_at_fork(after_in_child=_disconnect)


def is_connected() -> bool:
    """False in a process that the script has forked."""
    return _channel is not None


def is_rank() -> bool:
    return _is_rank


def on_main_thread_of_rank() -> bool:
    return _is_rank and threads.on_main()


def _refuse(reason: str) -> NoReturn:
    """The run is inconclusive even if the script swallows the error."""
    cause = f"a distributed call{at_users_line()} was refused: {reason}"
    page.report_gap(cause)
    raise RuntimeError(f"hangfuzz: {cause}")


def channel() -> Channel:
    if _channel is None:
        _refuse("it comes from a process that a rank has forked, such as a loader's worker")
    return _channel


def await_turn(orders: threads.Orders = frozenset()) -> None:
    """Returns when this thread may make a call."""
    channel()
    threads.await_turn(orders)
    with _speaking:
        if _is_asking:
            _refuse("it comes from a __del__ or a signal handler that ran in the middle of another call")


def tell(verb: str, *fields: object) -> None:
    channel().post(verb, *fields)


def ask(verb: str, *fields: object) -> list[str]:
    global questions, _is_asking
    await_turn()
    with _speaking:
        if transcript.current is not None:
            before_question(verb)
        questions += 1
        _is_asking = True
        try:
            data = channel().send(verb, *fields)
            if transcript.current is not None:
                transcript.current.sent(data)
            return _await_answer()
        finally:
            _is_asking = False


def _await_answer() -> list[str]:
    global now
    while True:
        try:
            message = channel().receive()
        except (EOFError, ConnectionError):
            exit_now(1)
        if transcript.current is not None:
            transcript.current.received(message)
        kind, time, count, *rest = message
        now = float(time)
        if count != "0":
            listeners["completed"](rest[: int(count)])
        values = rest[int(count) :]
        if kind == "answer":
            return values
        listeners[kind](values)
        channel().send("resume")


def here() -> int:
    """The number by which the engine knows the current line of the user's."""
    key = sites.stack_key()
    number = _site_numbers.get(key)
    if number is None:
        sites.keep_stack()
        number = _add_site(key, sites.describe_stack())
    return number


def number_of(site: sites.Site) -> int:
    number = _site_numbers.get(site)
    return _add_site(site, site) if number is None else number


def _add_site(key: object, site: sites.Site) -> int:
    channel()  # In a forked child, the lock may be held for good.
    with _speaking:
        number = _site_numbers[key] = len(_site_numbers)
        tell("site", *site)
    return number


def leave(*last_words: object) -> NoReturn:
    """Ends the process in a way that the script cannot catch."""
    flush_output()
    link = channel()
    try:
        link.send(*last_words)
    finally:
        exit_now(0)


def unsupported(cause: str, site: sites.Site | None = None) -> NoReturn:
    """Ends the run as inconclusive."""
    site = site or sites.describe_stack()
    if _channel is None:
        page.report_gap(cause)
    channel()
    threads.await_turn()
    leave("error", "unsupported", cause, site.file, site.line)


def reject(problem: str) -> NoReturn:
    """Ends the command, since its input is bad."""
    leave("error", "input", problem)
