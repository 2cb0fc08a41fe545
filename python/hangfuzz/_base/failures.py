"""The error that ends a script, in words."""

from __future__ import annotations

import traceback
from collections.abc import Iterator

from .ownership import OURS, shown

_MAX_FRAMES = 6


class BadInput(Exception):
    """The user's command or script cannot be run at all."""


class OwnError(RuntimeError):
    """Something that must not happen has happened in hangfuzz's own code."""


def injected(error: Exception) -> Exception:
    """Marks an error that a variation raises."""
    vars(error)["_hangfuzz_injected"] = True
    return error


def is_injected(error: BaseException) -> bool:
    return "_hangfuzz_injected" in vars(error)


def is_success(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (0, None)


def summary_of(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"sys.exit({error.code!r})"
    text = str(error).strip().partition("\n")[0]
    text = text if len(text) <= 200 else text[:200].rpartition(" ")[0] + " ..."
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def own_failure(error: BaseException) -> str:
    """A bug in hangfuzz itself, in the one line that a verdict has."""
    innermost = reversed(traceback.extract_tb(error.__traceback__)[-_MAX_FRAMES:])
    places = ", ".join(f"{shown(frame.filename.removeprefix(OURS))}:{frame.lineno}" for frame in innermost)
    return f"hangfuzz itself failed: {summary_of(error)} (at {places})"


def traceback_of(error: BaseException) -> str:
    """As Python prints it, without hangfuzz's own frames."""
    described = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = described
    while part is not None:
        part.stack[:] = [
            frame for frame in part.stack if not frame.filename.startswith((OURS, "<frozen runpy"))
        ]
        part = part.__cause__ or part.__context__
    return "".join(described.format()).rstrip()


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then its cause, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
