"""Tells an error that made-up values or a shrunk model may have caused from one that is the script's own."""

from __future__ import annotations

import re
import traceback

from .._base.failures import summary_of
from .._base.ownership import is_users, users_frames
from .._cuda.host import host
from .._rank import current, wire
from .._rank.sites import Site
from .storages import USUAL_THRESHOLD, ShapeOnly

# An error this few lines after a value was read is taken to follow from it.
_NEARBY_LINES = 3
_NOT_FROM_VALUES = AttributeError, NameError, OSError, TypeError
_ABOUT_SIZES = re.compile(
    r"shape|size|dimension|out of range|divisible|layer|stage|state_dict|empty parameter list", re.IGNORECASE
)


def note_read() -> None:
    """The host has read a made-up value, or one computed from such."""
    frame = next(users_frames(), None)
    current().part(ShapeOnly).last_read = None if frame is None else (frame.f_code, frame.f_lineno)


def _follows_a_read(error: BaseException, state: ShapeOnly) -> bool:
    if state.last_read is None or isinstance(error, _NOT_FROM_VALUES):
        return False
    frames = [
        (frame.f_code, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_users[frame.f_code.co_filename]
    ]
    code, read_at = state.last_read
    return bool(frames) and frames[-1][0] is code and abs(frames[-1][1] - read_at) <= _NEARBY_LINES


def _is_about_sizes(error: BaseException) -> bool:
    line = traceback.extract_tb(error.__traceback__)[-1].line if isinstance(error, AssertionError) else ""
    return not isinstance(error, (OSError, NameError)) and _ABOUT_SIZES.search(f"{error} {line}") is not None


def end_if_to_blame(error: BaseException, site: Site) -> None:
    """Ends the run as inconclusive if that is so. After a variation, stopping is the script's right."""
    state = current().part(ShapeOnly)
    if (error is state.rejection or _follows_a_read(error, state)) and wire.is_varied() == ["0"]:
        current().driver.unsupported(
            f"the script fails on a value that was made up for a shape-only tensor ({summary_of(error)}). "
            "Raise --shape-only until that tensor keeps its values",
            site,
        )
    if state.has_shrunk and _is_about_sizes(error) and wire.is_varied() == ["0"]:
        current().driver.overrun("shapes", 0)
        current().driver.unsupported(
            f"the script fails, perhaps since --shrink-model changed the sizes ({summary_of(error)}). "
            f"To keep them, give --shape-only {USUAL_THRESHOLD} in its place",
            site,
        )
    if host.made_up_kernel and not isinstance(error, _NOT_FROM_VALUES) and wire.is_varied() == ["0"]:
        current().driver.unsupported(
            f"the script fails, perhaps on the results that were made up for {host.made_up_kernel} "
            f"({summary_of(error)})",
            site,
        )
