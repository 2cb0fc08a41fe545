"""--short-epochs: how many batches an epoch keeps.

Invariant: ranks whose epochs are equally long keep equally many, and a rank with more keeps more.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from .._rank import Rank


class Epochs:
    def __init__(self, rank: Rank) -> None:
        self._rank, self.batches = rank, rank.job.short_epochs or 0
        self.too_long: set[str] = set()  # The streams that could not be read to their ends.
        self._shortened: set[str] = set()
        self._has_read = self._has_other_cut = False
        rank.ending.subscribe(self._note_if_unused)

    def _keep_alike(self, length: int, wanted: int) -> int:
        """By length alone, since ranks may make their loaders at different lines."""
        return int(self._rank.driver.first(f"length {length}", str(min(length, wanted))))

    def keep_of(self, length: int, epoch: str, name: str) -> int:
        """For an epoch of known length. `epoch` names it alike on all ranks, and `name` for the user.

        The first rank to ask sets the standard, since it may ask long before the others do.
        """
        standard = int(self._rank.driver.first(f"epoch {epoch}", str(length)))
        kept = self._keep_alike(
            standard, max(self.batches, 2)
        )  # With one batch, no other rank could have fewer.
        if length == standard:
            return kept
        wanted = min(length, max(1, kept + min(length - standard, self.batches)))
        keep = self._keep_alike(length, wanted)
        if (keep - kept) * (length - standard) <= 0:  # Earlier epochs had each of the two lengths.
            keep = wanted
        if (keep, kept) != (length, standard):
            self.note_uneven(name)
        return keep

    def surplus(self, own: tuple[int, bool], everyones: Sequence[tuple[int, bool]]) -> int:
        """How many more batches than the shortest a stream keeps.

        Each rank gives how many it has read, and whether that was all.
        """
        ends = [count for count, has_ended in everyones if has_ended]
        if not ends or any(count <= max(ends) for count, has_ended in everyones if not has_ended):
            return 0
        return min(own[0] - min(ends), self.batches) if own[1] else self.batches

    def note_reading(self) -> None:
        if not self._has_read:
            self._has_read = True
            self._rank.driver.note_loader()

    def note_shortened(self, name: str) -> None:
        if name in self._shortened:
            return
        self._shortened.add(name)
        about = f"about {self.batches} batch{'es' * (self.batches != 1)}"
        self._rank.driver.note_shortened(f"each epoch of {name} was cut to {about} (--short-epochs)")

    def note_other_cut(self) -> None:
        """A loop or a batch has been shortened, which may also make a script fail."""
        self._has_other_cut = True

    def note_left_whole(self, name: str, reason: str) -> None:
        self._rank.driver.note(f"--short-epochs left {name} whole, since {reason}")

    def note_uneven(self, name: str) -> None:
        text = f"{name} is longer on some ranks, and --short-epochs kept it so"
        self._rank.driver.note(f"{text}. A job that always leaves it before its end would not notice")

    def _note_if_unused(self) -> None:
        is_only_cut = self.batches and self._rank.job.short_loops is None
        if is_only_cut and not self._has_read and os.environ.get("RANK", "0") == "0":
            self._rank.driver.note("--short-epochs found no loader or stream to shorten: use --steps")

    def explain(self, error: BaseException) -> None:
        """Called for the error that ends a rank, which a script that counts on whole epochs may raise."""
        if not self._shortened and not self._has_other_cut:
            return
        if self._shortened and any(isinstance(part, StopIteration) for part in (error, error.__cause__)):
            self._rank.driver.cut(
                "the job was stopped where it asked for more data than --short-epochs had kept"
            )
        self._rank.driver.note_failure_after_short_epoch()
