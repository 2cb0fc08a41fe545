"""--short-epochs: how many batches an epoch keeps.

Invariant: ranks whose epochs are equally long keep equally many, and a rank with more keeps more.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence

from .._vary import points

batches = 0
_was_shortened = False
_has_read = False


def _keep_alike(length: int, wanted: int) -> int:
    """By length alone, since ranks may make their loaders at different lines."""
    return int(points.chooser.first(f"length {length}", str(min(length, wanted))))


def keep_of(length: int, epoch: str, name: str) -> int:
    """For an epoch of known length. `epoch` names it alike on all ranks, and `name` for the user.

    The first rank to ask sets the standard, since it may ask long before the others do.
    """
    standard = int(points.chooser.first(f"epoch {epoch}", str(length)))
    kept = _keep_alike(standard, max(batches, 2))  # With one batch, no other rank could have fewer.
    if length == standard:
        return kept
    wanted = min(length, max(1, kept + min(length - standard, batches)))
    keep = _keep_alike(length, wanted)
    if (keep - kept) * (length - standard) <= 0:  # Earlier epochs had each of the two lengths.
        keep = wanted
    if (keep, kept) != (length, standard):
        note_uneven(name)
    return keep


def surplus(own: tuple[int, bool], everyones: Sequence[tuple[int, bool]]) -> int:
    """How many more batches than the shortest a stream keeps.

    Each rank gives how many it has read, and whether that was all.
    """
    ends = [count for count, has_ended in everyones if has_ended]
    if not ends or any(count <= max(ends) for count, has_ended in everyones if not has_ended):
        return 0
    return min(own[0] - min(ends), batches) if own[1] else batches


@functools.cache
def note_reading() -> None:
    global _has_read
    _has_read = True
    points.chooser.tell("epochs")


@functools.cache
def note_shortened(name: str) -> None:
    global _was_shortened
    _was_shortened = True
    about = f"about {batches} batch{'es' * (batches != 1)}"
    points.chooser.tell("shortened", f"each epoch of {name} was cut to {about} (--short-epochs)")


@functools.cache
def note_left_whole(name: str, reason: str) -> None:
    points.chooser.tell("note", f"--short-epochs left {name} whole, since {reason}")


@functools.cache
def note_uneven(name: str) -> None:
    text = f"{name} is longer on some ranks, and --short-epochs kept it so"
    points.chooser.tell("note", f"{text}. A job that always leaves it before its end would not notice")


def note_if_unused() -> None:
    if batches and not _has_read and os.environ.get("RANK", "0") == "0":
        points.chooser.tell("note", "--short-epochs found no loader or stream to shorten: use --steps")


def explain(error: BaseException) -> None:
    """Called for the error that ends a rank, which a script that counts on whole epochs may raise."""
    if not _was_shortened:
        return
    if isinstance(error, StopIteration) or isinstance(error.__cause__, StopIteration):
        points.chooser.cut("the job was stopped where it asked for more data than --short-epochs had kept")
    points.chooser.tell("failed_after_short_epoch")  # A run with whole epochs will show whether that is why.
