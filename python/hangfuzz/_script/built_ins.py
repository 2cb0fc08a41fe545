"""Stand-ins for functions that are written in C."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any


class _BuiltIn(staticmethod):  # type: ignore[type-arg]
    """Like the real one it is not bound when a class keeps it, and is pickled by its name."""

    __name__: str

    def __reduce__(self) -> str:
        return self.__name__


def replace_built_in(module: ModuleType, name: str, function: Callable[..., Any]) -> None:
    stand_in = _BuiltIn(function)
    vars(stand_in).update(__name__=name, __qualname__=name, __module__=module.__name__)
    setattr(module, name, stand_in)
