"""What is known of values that are not stored: whether they equal others, and whether they are finite."""

from __future__ import annotations

import base64
import marshal
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

# Levels, in an order that lets `max` combine them. A finite one says how large the values are.
USUAL = 1.0
INFINITE = 1e300
NAN = 1e301

Number = bool | int | float


class Summary(NamedTuple):
    digest: int  # Of how the values were computed, so equal where they are, on any rank.
    level: float = USUAL
    constant: Number | None = None  # The value of all elements, if that is known.


class Piece(NamedTuple):
    """Bytes `start` to `end` of a storage are a part of some tensor, which would begin at `origin`."""

    start: int
    end: int
    origin: int
    summary: Summary
    data: bytes | None = None  # All of that tensor, if it had real values.


_START, _END = itemgetter(0), itemgetter(1)


def level_of(number: Number) -> float:
    """Minus infinity is usual: masks are made of it."""
    return NAN if number != number else INFINITE if number == math.inf else USUAL


def constant(number: Number) -> Summary:
    level = level_of(number)
    return Summary(hash(NAN if level == NAN else number), level, number)


def from_offset(summary: Summary, offset: int) -> Summary:
    if offset == 0 or summary.constant is not None:
        return summary
    return Summary(hash((summary.digest, offset)), summary.level)


def merge(pieces: Sequence[Piece]) -> Summary:
    parts = [from_offset(piece.summary, piece.start - piece.origin) for piece in pieces]
    if len(parts) == 1 or (parts[0].constant is not None and len({part.digest for part in parts}) == 1):
        return parts[0]
    return Summary(hash(tuple(part.digest for part in parts)), max(part.level for part in parts))


def cut(pieces: Sequence[Piece], start: int, end: int, to: int = 0) -> list[Piece]:
    """What lies between two bytes, moved so as to begin at `to`."""
    part: list[Piece] = []
    shift = to - start
    for at in range(bisect_right(pieces, start, key=_END), len(pieces) if start < end else 0):
        low, high, origin, summary, data = pieces[at]
        if low >= end:
            break
        low, high = low if low > start else start, high if high < end else end
        part.append(Piece(low + shift, high + shift, origin + shift, summary, data))
    return part


def paste(pieces: list[Piece], part: Sequence[Piece], start: int) -> None:
    """Overwrites from `start` on with `part`, which begins at 0."""
    if not part:
        return
    end = start + part[-1].end
    first, last = bisect_right(pieces, start, key=_END), bisect_left(pieces, end, key=_START)
    head, tail, new = pieces[first], pieces[last - 1], cut(part, 0, end - start, start)
    if head.start < start:
        new.insert(0, Piece(head.start, start, *head[2:]))
    if tail.end > end:
        new.append(Piece(end, *tail[1:]))
    pieces[first:last] = new


def join(parts: Iterable[Sequence[Piece]]) -> list[Piece]:
    """One after another. Each begins at 0."""
    whole: list[Piece] = []
    for part in filter(None, parts):
        whole += cut(part, 0, part[-1].end, whole[-1].end if whole else 0)
    return whole


def pack(pieces: Iterable[Piece]) -> str:
    """Text with no space in it. Its length does not depend on the digests."""
    plain = [
        (start, end, origin, digest.to_bytes(8, "little", signed=True), level, number, data)
        for start, end, origin, (digest, level, number), data in pieces
    ]
    return base64.b64encode(marshal.dumps(plain, 2)).decode()


def unpack(text: str) -> list[Piece]:
    return [
        Piece(start, end, origin, Summary(int.from_bytes(digest, "little", signed=True), level, number), data)
        for start, end, origin, digest, level, number, data in marshal.loads(base64.b64decode(text))
    ]
