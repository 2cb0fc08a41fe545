"""Runs a launch line until its ranks show themselves, or it ends."""

from __future__ import annotations

import json
import os
import select
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..._base.descriptors import memory_file
from .. import descendants
from .program import Program

_LOOK_EVERY = 0.05
# Two ranks show which of their arguments and variables count the ranks.
_SECONDS_FOR_A_SECOND_RANK = 20.0


@dataclass
class Outcome:
    programs: list[Program] = field(default_factory=list)  # In the order of their starts.
    ranks: list[Program] = field(default_factory=list)  # Those of them that were stopped.
    ran_before_stopping: bool = False  # Their own writes are among the line's.
    counted_gpus: bool = False
    status: int | None = None  # Of the line's first process.
    output: str = ""


class Watch:
    """`stop_from` is the number of the first program that is known to be a rank."""

    def __init__(self, door: socket.socket, stop_from: int | None) -> None:
        self._door, self._stop_from = door, stop_from
        self._outcome = Outcome()
        self._held: list[socket.socket] = []

    def run(self, words: Sequence[str], patience: float, tick: Callable[[], object]) -> Outcome:
        outcome = self._outcome
        with open(memory_file("hangfuzz-line"), "w+", errors="replace") as output:
            line = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            deadline = time.monotonic() + patience
            while time.monotonic() < deadline and not self._has_enough() and self._reap(line):
                tick()
                if select.select([self._door], [], [], _LOOK_EVERY)[0]:
                    self._hear(self._door.accept()[0])
                if outcome.ranks:
                    deadline = min(deadline, time.monotonic() + _SECONDS_FOR_A_SECOND_RANK)
            outcome.status, line.returncode = line.returncode, 0
            descendants.end_all()
            output.seek(0)
            outcome.output = output.read()
        for connection in self._held:
            connection.close()
        return outcome

    def _reap(self, line: subprocess.Popen[bytes]) -> bool:
        """Whether any process is left, such as one that the line has put in the background."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == line.pid:
                    line.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _has_enough(self) -> bool:
        ranks = self._outcome.ranks
        if not ranks:
            return False
        return (
            len(ranks) > 1
            or ranks[0].is_the_line
            or (ranks[0].size[0] <= 1 and not ranks[0].is_surely_a_rank)
        )

    def _hear(self, connection: socket.socket) -> None:
        outcome = self._outcome
        self._held.append(connection)
        with connection.makefile("rb") as stream:
            message = json.loads(stream.read() or '{"kind": "died"}')
        kind = message.pop("kind")
        if kind == "start":
            outcome.programs.append(program := Program(**message))
            if program.is_of_another_launcher:
                return
            if program.is_surely_a_rank or self._is_known_rank(program):
                outcome.ranks.append(program)
                return
        elif kind == "job":
            program = outcome.programs[message["number"]]
            program.told_rank, program.told_size = message["rank"], message["size"]
            outcome.ran_before_stopping = True
            if not any(program is known for known in outcome.ranks):
                outcome.ranks.append(program)
            return
        with self._held.pop() as answered:
            if kind != "died":
                answered.send(b"%d" % (len(outcome.programs) - 1), socket.MSG_NOSIGNAL)

    def _is_known_rank(self, program: Program) -> bool:
        programs = self._outcome.programs
        if self._stop_from is None or len(programs) <= self._stop_from:
            return False
        return program.words[0] == programs[self._stop_from].words[0]
