"""What a rank says out of turn, or through a child that it has forked. script/proxy.cpp is the other end.

It is the first page of the payload file: a byte that is set while a thread is held back, then a text.
"""

from __future__ import annotations

import os

from .._base.ownership import shown, users_frames

_MAX_TEXT_BYTES = 2000


class StatusPage:
    def __init__(self) -> None:
        self.descriptor: int | None = None  # None in the warm parent.

    def open(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def show_held_thread(self, held: bool) -> None:
        if self.descriptor is not None:
            os.pwrite(self.descriptor, bytes([held]), 0)

    def report_gap(self, cause: str) -> None:
        """Makes the run inconclusive, however it goes on. Only the first cause is kept."""
        if self.descriptor is not None and not self.gap():
            os.pwrite(self.descriptor, cause.encode(errors="replace")[:_MAX_TEXT_BYTES], 1)

    def gap(self) -> str:
        text = b"" if self.descriptor is None else os.pread(self.descriptor, _MAX_TEXT_BYTES, 1)
        return text.partition(b"\0")[0].decode(errors="replace")


def at_users_line() -> str:
    """For a cause: " at FILE:LINE", or nothing if this thread runs only a library's code."""
    frame = next(users_frames(), None)
    return f" at {shown(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""
