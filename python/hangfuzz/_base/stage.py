"""What the job is doing, for the progress line. cli/progress.cpp is the other end."""

from __future__ import annotations

import functools
import mmap
import os

_BYTES = 128


@functools.cache
def _page() -> mmap.mmap | None:
    if "HANGFUZZ_STAGE" not in os.environ:
        return None
    with open(os.environ["HANGFUZZ_STAGE"], "r+b") as file:
        return mmap.mmap(file.fileno(), _BYTES)


def show(text: str) -> None:
    """Call it first before the sandbox is entered."""
    if (page := _page()) is not None:
        page[:] = text.encode().ljust(_BYTES, b"\0")
