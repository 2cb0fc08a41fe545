"""This process's conversation with the engine. The process runs only between its questions."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NoReturn

from .._base.processes import exit_now, flush_output
from .channel import Channel
from .status_page import StatusPage, at_users_line
from .turns import Orders, Turns


class Engine:
    """`wire` has what may be said to it."""

    def __init__(self) -> None:
        self.now = 0.0  # Virtual seconds since the job began, as of the last answer.
        self.questions = 0
        self.era = ""  # Sets the groups and stores of a launcher's later ranks apart from its earlier ones.
        self.is_rank = False
        self.page = StatusPage()
        self.turns = Turns(self.page)
        self.speaking = threading.RLock()
        self.is_being_copied = False  # The next fork is a snapshot, and no child of the script's.
        self.listeners: dict[str, Callable[[list[str]], None]] = {}  # For completed calls and interruptions.
        self._channel: Channel | None = None
        self._is_asking = False

    def connect(self, channel: Channel, is_rank: bool) -> None:
        """A launcher or a warm parent is no rank: all that it may do is `tell` and end."""
        self._channel, self.is_rank = channel, is_rank
        if is_rank:
            self._await_answer()

    def disconnect(self) -> None:
        """A loader's worker must neither speak for its rank nor hide the rank's death."""
        if self.is_being_copied:
            return
        if self._channel is not None and self.is_rank:
            self._channel.close()
        self._channel, self.is_rank = None, False

    def begin_era(self, name: str) -> None:
        self.era = name

    @property
    def is_connected(self) -> bool:
        """False in a process that the script has forked."""
        return self._channel is not None

    @property
    def on_main_thread_of_rank(self) -> bool:
        return self.is_rank and self.turns.on_main()

    def _refuse(self, reason: str) -> NoReturn:
        """The run is inconclusive even if the script swallows the error."""
        cause = f"a distributed call{at_users_line()} was refused: {reason}"
        self.page.report_gap(cause)
        raise RuntimeError(f"hangfuzz: {cause}")

    def channel(self) -> Channel:
        if self._channel is None:
            self._refuse("it comes from a process that a rank has forked, such as a loader's worker")
        return self._channel

    def await_turn(self, orders: Orders = frozenset()) -> None:
        """Returns when this thread may make a call."""
        self.channel()
        self.turns.await_turn(orders)
        with self.speaking:
            if self._is_asking:
                self._refuse(
                    "it comes from a __del__ or a signal handler that ran in the middle of another call"
                )

    def ask(self, verb: str, *fields: object) -> list[str]:
        self.await_turn()
        with self.speaking:
            self.questions += 1
            self._is_asking = True
            try:
                self.channel().send(verb, *fields)
                return self._await_answer()
            finally:
                self._is_asking = False

    def _await_answer(self) -> list[str]:
        while True:
            try:
                message = self.channel().receive()
            except (EOFError, ConnectionError):
                exit_now(1)
            if message[0] == "snapshot":
                self.listeners["snapshot"](message[1:])
                continue
            kind, time, count, *rest = message
            self.now = float(time)
            if count != "0":
                self.listeners["completed"](rest[: int(count)])
            values = rest[int(count) :]
            if kind == "answer":
                return values
            self.listeners[kind](values)
            self.channel().send("resume")

    def leave(self, *last_words: object) -> NoReturn:
        """Ends the process in a way that the script cannot catch."""
        flush_output()
        channel = self.channel()
        try:
            channel.send(*last_words)
        finally:
            exit_now(0)
