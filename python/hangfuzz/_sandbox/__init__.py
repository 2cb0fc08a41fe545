"""Puts this process in a run's private view of the file system (see sandbox/supervisor.hpp)."""

from __future__ import annotations

import array
import ctypes
import errno
import mmap
import os
import platform
import resource
import signal
import site
import socket
import sys
from collections.abc import Iterable
from typing import Any

from .._base.events import Function
from .._base.ownership import OURS
from .._hooks.processes import SET_SIGNAL_HANDLER
from .._rank import Rank

_ADDRESS_VARIABLE = "HANGFUZZ_SANDBOX"
_SYS_SECCOMP = {"x86_64": 317, "aarch64": 277}
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_ALL_THREADS = 1 << 0 | 1 << 4  # TSYNC, in the form that can be combined with a listener.
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE = 1 << 5  # Linux 5.19: a signal cannot make a call that was served run twice.
_INSTRUCTION_BYTES = 8
_LONGEST_PROGRAM = 4096 * _INSTRUCTION_BYTES
_START, _LEAD, _HAS_WRITERS = range(3)  # As in JobClock::Shared, in sandbox/file_times.hpp.
_LONGEST_UNDATED_SECONDS = 1e-3
_HANDOVER = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_NOSIGNAL  # As in sandbox/network.hpp.

_libc = ctypes.CDLL(None, use_errno=True)


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_char_p))


def _call(function: Any, *arguments: int) -> int:
    result: int = function(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"cannot enter the sandbox: {os.strerror(ctypes.get_errno())}")
    return result


def _install_filter(code: bytes) -> int:
    program = _Program(len(code) // _INSTRUCTION_BYTES, code)

    def install(flags: int) -> int:
        number = _SYS_SECCOMP[platform.machine()]
        return _call(_libc.syscall, number, _SET_MODE_FILTER, flags, ctypes.addressof(program))

    _call(_libc.prctl, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    try:
        return install(_NEW_LISTENER | _ALL_THREADS | _WAIT_KILLABLE)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return install(_NEW_LISTENER | _ALL_THREADS)


def _restart_calls_when_a_child_ends(proceed: Function, signalnum: int, handler: Any) -> Any:
    """A call that waits for the supervisor can be interrupted, which os.stat and its like never expect."""
    previous = proceed(signalnum, handler)
    if signalnum == signal.SIGCHLD:  # Every loader with workers handles it.
        signal.siginterrupt(signalnum, False)
    return previous


class Sandbox:
    def __init__(self, rank: Rank) -> None:
        self._address = self._clock_path = ""
        self._clock: Any = None

    def _ask(self, *lines: str) -> str:
        if not self._address:
            return ""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
            supervisor.connect(f"\0{self._address}")
            supervisor.recv(_LONGEST_PROGRAM)
            supervisor.send(os.fsencode("\n".join(lines)))
            reply = supervisor.recv(1 << 16).decode()
        if not reply:
            raise OSError(f"the sandbox cannot serve '{lines[0]}'. Is the temporary directory full?")
        return reply[1:]

    def watch_network(self, refuse: bool, signalnum: int, proxy_ports: Iterable[int]) -> None:
        """A rank gets the signal when it, or a descendant, reaches beyond loopback."""
        self._ask("network", " ".join(map(str, (int(refuse), int(signalnum), *proxy_ports))))

    def use_disks(
        self, node: int, local: list[str], temporary: list[str], shared: list[str], is_late: bool
    ) -> None:
        """For this process and its descendants. See sandbox/node_disks.hpp."""
        kinds = {"l": local, "t": temporary, "s": shared}
        folders = (kind + path for kind, paths in kinds.items() for path in paths)
        self._ask("disks", str(node), *folders, *["late"] * is_late)

    def take_destinations(self) -> list[tuple[str, int]]:
        """The addresses and ports for which this rank has had the signal since it last asked."""
        return [(host, int(port)) for host, port in map(str.split, self._ask("destinations").splitlines())]

    def begin_imports(self) -> None:
        """Gives this process a fresh view of its own. Only installed code's bytecode is written for real."""
        folders = sys.prefix, sys.base_prefix, site.getusersitepackages(), OURS, sys.pycache_prefix
        self._ask("begin_imports", *(os.path.realpath(folder) for folder in folders if folder))

    def put_on_pythons_path(self, folder: str) -> None:
        """For every Python that starts from now on, whatever its environment."""
        self._ask("python_path", folder)

    def keep_imports(self, unless_in: str | None = None) -> str:
        """Puts the files of that view in every run's. Returns "kept", or "nothing" if there are none.

        Given the job's folder, it drops them and returns "refused" if any is in there, or one was removed.
        """
        return self._ask("keep_imports", *filter(None, [unless_in]))

    def end_imports(self) -> None:
        """Returns to the view of the current run."""
        self._ask("end_imports")

    def set_clock(self, start: float, lead: float, is_exact: bool) -> None:
        """Files are dated at `start`, plus the engine's time, plus the largest `lead` of the run.

        Unless `is_exact`, an earlier write may be dated a moment late, which spares a call to the supervisor.
        """
        if self._clock is None:
            return
        self._clock[_START] = start
        if lead > self._clock[_LEAD]:
            if self._clock[_HAS_WRITERS] and (
                is_exact or lead > self._clock[_LEAD] + _LONGEST_UNDATED_SECONDS
            ):
                self._ask("date_writes")
            self._clock[_LEAD] = lead

    def variables_for_exec(self) -> dict[str, str]:
        """With these, `enter` knows after an exec that this process is inside already."""
        return {_ADDRESS_VARIABLE: f"{self._address} {self._clock_path} inside"} if self._address else {}

    def _hand_over_filter(self, refuse_network: bool) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
            supervisor.connect(f"\0{self._address}")
            listener = _install_filter(supervisor.recv(_LONGEST_PROGRAM))
            try:
                rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener])
                supervisor.sendmsg([b"%d" % refuse_network], [rights], _HANDOVER)
            finally:
                os.close(listener)
            if not supervisor.recv(1):
                raise OSError("cannot enter the sandbox: its supervisor has no descriptor to spare")

    def enter(self, refuse_network: bool = False) -> None:
        """Joins the current run and all later ones, with all future children, if there is a sandbox."""
        if _ADDRESS_VARIABLE not in os.environ:
            return
        self._address, self._clock_path, *is_inside = os.environ.pop(
            _ADDRESS_VARIABLE
        ).split()  # Children are inside.
        with open(self._clock_path, "r+b") as file:
            self._clock = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
        if not is_inside:
            self._hand_over_filter(refuse_network)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The kernel would write it past the filter.
        SET_SIGNAL_HANDLER.subscribe(_restart_calls_when_a_child_ends)
