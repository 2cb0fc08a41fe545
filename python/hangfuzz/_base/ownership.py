"""Tells the user's own code from that of libraries."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_START = os.getcwd() + os.sep
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")
_TORCH = ("torch", "torchgen", "functorch")


def is_installed(file: str) -> bool:
    return file.startswith((OURS, _STANDARD)) or any(part in file for part in _PACKAGE_FOLDERS)


def is_standard_or_ours(file: str) -> bool:
    return file.startswith(OURS) or (
        file.startswith(_STANDARD) and not any(part in file for part in _PACKAGE_FOLDERS)
    )


class _Owners(dict[str, bool]):
    def __missing__(self, file: str) -> bool:
        # Generated code has a name such as "<string>", and a compiled extension a relative one.
        # Not `os.stat`, whose watcher asks here.
        users = self[file] = not is_installed(file) and (os.path.isabs(file) or os.access(file, os.F_OK))
        return users


is_users = _Owners()


def claim(file: str) -> None:
    """Counts a file as the user's wherever it is installed, since it is the one being run."""
    is_users[file] = True


def shown(file: str) -> str:
    """A path as a report gives it: from the working folder, or from its package."""
    for folder in _PACKAGE_FOLDERS:
        if folder in file:
            return file.rpartition(folder)[2]
    return file.removeprefix(_START).removeprefix(_STANDARD)


@functools.cache
def library_of(file: str) -> str:
    """The installed package that a file belongs to. Empty for the user's, torch's, Python's and our own."""
    package = (
        shown(file).partition("/")[0]
        if is_installed(file) and not is_standard_or_ours(file) and not is_users[file]
        else ""
    )
    return "" if package in _TORCH else package


def is_jobs(file: str) -> bool:
    """The job is all its code: the user's, and that of its libraries."""
    return is_users[file] or bool(library_of(file))


def users_line_in(stack: traceback.StackSummary) -> tuple[str, int]:
    """The innermost file and line that are the user's, or "" and 0."""
    own = [frame for frame in stack if is_users[frame.filename]]
    return (shown(own[-1].filename), own[-1].lineno or 0) if own else ("", 0)


def _frames_in(is_wanted: Callable[[str], bool]) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_wanted(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def users_frames() -> Iterator[FrameType]:
    """The frames of the user's code on this thread's stack, innermost first."""
    return _frames_in(is_users.__getitem__)


def jobs_frames() -> Iterator[FrameType]:
    """The same, with those of libraries."""
    return _frames_in(is_jobs)
