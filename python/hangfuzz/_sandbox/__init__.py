"""Puts this process in a run's private view of the file system (see python/sandbox/supervisor.hpp)."""

from __future__ import annotations

import array
import ctypes
import errno
import os
import platform
import resource
import signal
import socket
from collections.abc import Iterable
from typing import Any

__all__ = ["enter", "take_destinations", "watch_network"]

_ADDRESS_VARIABLE = "HANGFUZZ_SANDBOX"
_SYS_SECCOMP = {"x86_64": 317, "aarch64": 277}
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_ALL_THREADS = 1 << 0 | 1 << 4  # TSYNC, in the form that can be combined with a listener.
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE = 1 << 5  # Linux 5.19: a signal cannot make a call that was served run twice.
_INSTRUCTION_BYTES = 8
_LONGEST_PROGRAM = 4096 * _INSTRUCTION_BYTES
_HANDOVER = socket.MSG_DONTROUTE | socket.MSG_EOR | socket.MSG_NOSIGNAL  # As in sandbox/network.hpp.

_libc = ctypes.CDLL(None, use_errno=True)
_address = ""
_perimeter = b"+"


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


def _restart_calls_when_a_child_ends() -> None:
    """A call that waits for the supervisor can be interrupted, which os.stat and its like never expect."""
    set_handler = signal.signal

    def set_restarting_handler(signalnum: int, handler: Any) -> Any:
        previous = set_handler(signalnum, handler)
        if signalnum == signal.SIGCHLD:  # Every loader with workers handles it.
            signal.siginterrupt(signalnum, False)
        return previous

    signal.signal = set_restarting_handler


def watch_network(refuse: bool, signalnum: int, proxy_ports: Iterable[int]) -> None:
    """Call it before `enter`. A rank gets the signal when it, or a descendant, reaches beyond loopback."""
    global _perimeter
    _perimeter = " ".join(map(str, (int(refuse), int(signalnum), *proxy_ports))).encode()


def take_destinations() -> list[tuple[str, int]]:
    """The addresses and ports for which this rank has had the signal since it last asked."""
    if not _address:
        return []
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
        supervisor.connect(f"\0{_address}")
        supervisor.recv(_LONGEST_PROGRAM)
        supervisor.send(b"?")
        lines = supervisor.recv(1 << 16).decode().splitlines()
    return [(host, int(port)) for host, port in map(str.split, lines)]


def enter() -> None:
    """Joins the current run, with all future children. Does nothing if there is no sandbox to join."""
    global _address
    if _ADDRESS_VARIABLE not in os.environ:
        return
    _address = os.environ.pop(_ADDRESS_VARIABLE)  # Children are inside already.
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
        supervisor.connect(f"\0{_address}")
        listener = _install_filter(supervisor.recv(_LONGEST_PROGRAM))
        try:
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener])
            supervisor.sendmsg([_perimeter], [rights], _HANDOVER)
        finally:
            os.close(listener)
        if not supervisor.recv(1):
            raise OSError("cannot enter the sandbox: its supervisor has no descriptor to spare")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The kernel would write it past the filter.
    _restart_calls_when_a_child_ends()
