"""Puts this process in a run's private view of the file system (see python/sandbox/supervisor.hpp)."""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import resource
import signal
import socket
from typing import Any

__all__ = ["enter"]

_ADDRESS_VARIABLE = "HANGFUZZ_SANDBOX"
_SYS_SECCOMP = {"x86_64": 317, "aarch64": 277}
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_ALL_THREADS = 1 << 0 | 1 << 4  # TSYNC, in the form that can be combined with a listener.
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE = 1 << 5  # Linux 5.19: a signal cannot make a call that was served run twice.
_INSTRUCTION_BYTES = 8
_LONGEST_PROGRAM = 4096 * _INSTRUCTION_BYTES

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


def _restart_calls_when_a_child_ends() -> None:
    """A call that waits for the supervisor can be interrupted, which os.stat and its like never expect."""
    set_handler = signal.signal

    def set_restarting_handler(signalnum: int, handler: Any) -> Any:
        previous = set_handler(signalnum, handler)
        if signalnum == signal.SIGCHLD:  # Every loader with workers handles it.
            signal.siginterrupt(signalnum, False)
        return previous

    signal.signal = set_restarting_handler


def enter() -> None:
    """Joins the current run, with all future children. Does nothing if there is no sandbox to join."""
    address = os.environ.pop(_ADDRESS_VARIABLE, None)  # Children are inside already.
    if address is None:
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
        supervisor.connect(f"\0{address}")
        listener = _install_filter(supervisor.recv(_LONGEST_PROGRAM))
        try:
            socket.send_fds(supervisor, [b"+"], [listener])
        finally:
            os.close(listener)
        if not supervisor.recv(1):
            raise OSError("cannot enter the sandbox: its supervisor has no descriptor to spare")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The kernel would write it past the filter.
    _restart_calls_when_a_child_ends()
