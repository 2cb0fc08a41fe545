"""Shortens an epoch whose length shows only at its end.

At the last batch that it would keep, a rank reads on to the end, and compares what it found with the others.
"""

from __future__ import annotations

from collections import deque
from typing import Any

from .._base.batches import bytes_in
from .._hooks.loaders import CutShort, Fetch
from .._rank import Rank
from . import loop_source
from .epochs import Epochs

# Of reading on. They are no time limit, so that a run goes the same way on any machine.
_MAX_BATCHES = 1000
_MAX_BYTES = 16 << 20


class ShortPass:
    """One pass over a stream.

    `bound` is the most that its loop takes, and `claimed` what its own length promises that loop.
    """

    def __init__(
        self, rank: Rank, name: str, stream: object, keep: int, bound: int | None, claimed: int = 0
    ) -> None:
        self._name, self._stream, self._keep, self._claimed = name, stream, keep, claimed
        self._rank, self._epochs, self._bound = rank, rank.part(Epochs), bound
        self.read = 0
        self._talks = False
        self._rest: deque[Any] | None = None
        self._end = StopIteration

    def next(self, fetch: Fetch) -> Any:
        if self._rest is not None:
            if not self._rest:
                raise self._end
            return self._rest.popleft()
        calls = self._rank.driver.calls
        batch = fetch()
        self.read += 1
        self._talks |= self._rank.driver.calls != calls
        if self.read != self._keep:
            return batch
        if self._talks:
            self._epochs.note_left_whole(self._name, "it makes distributed calls of its own")
        elif not loop_source.expects_an_end():
            self._epochs.note_left_whole(self._name, "the script does not expect it to end")
        else:
            self._rest = self._choose_rest(batch, fetch)
            return self._rest.popleft()
        return batch

    def _choose_rest(self, batch: Any, fetch: Fetch) -> deque[Any]:
        following, last, more, has_ended = self._read_on(fetch)
        own = self.read + more - self._claimed, has_ended
        answers = self._rank.driver.gather(self._name, f"{own[0]} {has_ended:d}")
        everyones = [(int(count), ended == "1") for count, ended in map(str.split, answers)]
        surplus = self._epochs.surplus(own, everyones)
        rest = deque([batch, *following[:surplus]])
        if self.read + more == self._bound:
            self._end = CutShort
        if has_ended and surplus >= more:
            return rest
        self._epochs.note_shortened(self._name)
        if surplus:
            self._epochs.note_uneven(self._name)
        if has_ended:
            rest[-1] = last  # It may be smaller than the others, and by another amount on each rank.
        else:
            self._end = StopIteration if loop_source.must_end(self._stream) else CutShort
            self._rank.driver.note(f"{self._name} is too long to read to its end, where the ranks may differ")
        return rest

    def _read_on(self, fetch: Fetch) -> tuple[list[Any], Any, int, bool]:
        """The first batches that follow, the last one, their number, and whether the stream has ended."""
        following: list[Any] = []
        last, count, size = None, 0, 0
        most = 0 if self._name in self._epochs.too_long else _MAX_BATCHES
        with self._rank.off_the_record():
            try:
                while count < self._epochs.batches or (count < most and size < _MAX_BYTES):
                    if self.read + count == self._bound:
                        return following, last, count, True
                    last = fetch()
                    count += 1
                    size += bytes_in(last)
                    if count <= self._epochs.batches:
                        following.append(last)
                self._epochs.too_long.add(self._name)
            except StopIteration:
                return following, last, count, True
            except Exception:
                pass  # The script may never read this far.
        return following, last, count, False
