"""Tells an error that made-up values or a shrunk model may have caused from one that is the script's own."""

from __future__ import annotations

import re
import traceback
from types import CodeType

from .._script.failures import summary_of
from .._script.ownership import is_users, users_frames
from .._sim import engine
from .._sim.sites import Site
from .storages import USUAL_THRESHOLD

# An error this few lines after a value was read is taken to follow from it.
_NEARBY_LINES = 3
_ABOUT_SIZES = re.compile(
    r"shape|size|dimension|out of range|divisible|layer|stage|state_dict|empty parameter list", re.IGNORECASE
)

_last_read: tuple[CodeType, int] | None = None
_rejected: BaseException | None = None
_has_shrunk = False


def note_read() -> None:
    """The host has read a made-up value, or one computed from such."""
    global _last_read
    frame = next(users_frames(), None)
    _last_read = None if frame is None else (frame.f_code, frame.f_lineno)


def note_rejection(error: BaseException) -> None:
    """An operator has refused made-up values, although their shapes are right."""
    global _rejected
    _rejected = error


def note_shrinking() -> None:
    global _has_shrunk
    _has_shrunk = True


def _follows_a_read(error: BaseException) -> bool:
    if _last_read is None or isinstance(error, (AttributeError, NameError, OSError, TypeError)):
        return False
    frames = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_users[frame.f_code.co_filename]
    ]
    code, read_at = _last_read
    return bool(frames) and frames[-1][0] is code and abs(frames[-1][1] - read_at) <= _NEARBY_LINES


def _is_about_sizes(error: BaseException) -> bool:
    line = traceback.extract_tb(error.__traceback__)[-1].line if isinstance(error, AssertionError) else ""
    return not isinstance(error, (OSError, NameError)) and _ABOUT_SIZES.search(f"{error} {line}") is not None


def excuse(error: BaseException, site: Site) -> None:
    """Ends the run as inconclusive if that is so. After a variation, stopping is the script's right."""
    if (error is _rejected or _follows_a_read(error)) and engine.ask("varied") == ["0"]:
        engine.unsupported(
            f"the script fails on a value that was made up for a shape-only tensor ({summary_of(error)}). "
            "Raise --shape-only until that tensor keeps its values",
            site,
        )
    if _has_shrunk and _is_about_sizes(error) and engine.ask("varied") == ["0"]:
        engine.unsupported(
            f"the script fails, perhaps since --shrink-model changed the sizes ({summary_of(error)}). "
            f"To keep them, give --shape-only {USUAL_THRESHOLD} in its place",
            site,
        )
