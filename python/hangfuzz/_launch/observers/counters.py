"""The whole numbers and flags that the job's running code holds, in its variables and its own objects."""

from __future__ import annotations

import functools
import inspect
import sys
from collections import deque
from collections.abc import Iterable
from types import FrameType, SimpleNamespace
from typing import Any

from ..._base.ownership import is_jobs, is_users, jobs_frames

_DEPTH = 4
_MAX_HOLDERS = 512
_MAX_ITEMS = 32  # Of a longer container only the length counts.
_LIMIT = 1 << 40  # Addresses and seeds lie above it.
_NUMBER, _SEQUENCE, _MAPPING, _SET, _OBJECT, _OTHER = range(6)


@functools.cache
def _form_of(kind: type) -> int:
    for form, kinds in enumerate([int, (list, tuple, deque), dict, set]):
        if issubclass(kind, kinds) and kind.__module__ in ("builtins", "collections"):  # type: ignore[arg-type]
            return form
    file = vars(sys.modules.get(kind.__module__, sys)).get("__file__")
    is_the_jobs = kind is SimpleNamespace or (file and is_jobs(file) and not issubclass(kind, type))
    return _OBJECT if is_the_jobs and kind.__dictoffset__ else _OTHER


def _variables_of(frame: FrameType) -> dict[str, Any]:
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return {}
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    if not {"locals", "vars"}.isdisjoint(frame.f_code.co_names):
        return {}  # The job may hold the dictionary that this would change.
    held = frame.f_locals
    variables = held.copy()
    held.clear()  # Or it would keep them alive.
    return variables


def read_counters() -> dict[str, int]:
    """By their paths from the frames on the stack."""
    frames = list(jobs_frames())
    holders: list[tuple[str, Iterable[tuple[Any, Any]]]] = []
    holders += [(frame.f_code.co_name, _variables_of(frame).items()) for frame in frames]
    modules = {
        frame.f_code.co_filename: frame.f_globals for frame in frames if is_users[frame.f_code.co_filename]
    }
    holders += [(names.get("__name__", ""), names.items()) for names in modules.values()]
    counters: dict[str, int] = {}
    seen: set[int] = set()
    for _ in range(_DEPTH):
        outer, holders = holders, []
        for path, items in outer:
            for key, value in list(items):
                form = _form_of(type(value))  # type: ignore[arg-type]
                if form == _OTHER or type(key) not in (str, int) or key == "__builtins__":
                    continue
                name = f"{path}.{key}"
                if form == _NUMBER:
                    if -_LIMIT < value < _LIMIT:
                        counters[name] = int(value)
                    continue
                if form != _OBJECT:
                    counters[name] = len(value)
                    if form == _SET or len(value) > _MAX_ITEMS:
                        continue
                if id(value) not in seen and len(seen) < _MAX_HOLDERS:
                    seen.add(id(value))
                    inner = object.__getattribute__(value, "__dict__") if form == _OBJECT else value
                    holders.append((name, enumerate(tuple(inner)) if form == _SEQUENCE else inner.items()))
    return counters
