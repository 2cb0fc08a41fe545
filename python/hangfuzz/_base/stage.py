"""What the job is doing, for the progress line. cli/progress.cpp is the other end."""

from __future__ import annotations

import functools
import mmap
import os

_BYTES = 128
_KEPT_OPEN = "HANGFUZZ_STAGE_DESCRIPTOR"


@functools.cache
def _file() -> int | None:
    if _KEPT_OPEN in os.environ:
        os.set_inheritable(file := int(os.environ.pop(_KEPT_OPEN)), False)
        return file
    return os.open(os.environ["HANGFUZZ_STAGE"], os.O_RDWR) if "HANGFUZZ_STAGE" in os.environ else None


@functools.cache
def _page() -> mmap.mmap | None:
    return None if (file := _file()) is None else mmap.mmap(file, _BYTES)


def variables_for_exec() -> dict[str, str]:
    """Inside the sandbox, to open the file again would give a private copy."""
    if (file := _file()) is None:
        return {}
    os.set_inheritable(file, True)
    return {_KEPT_OPEN: str(file)}


def show(text: str) -> None:
    """Call it first before the sandbox is entered."""
    if (page := _page()) is not None:
        page[:] = text.encode().ljust(_BYTES, b"\0")
