"""Gives a simulated class the members of the installed torch's class, and no others."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

from .._rank import wire


class NotSimulated:
    """The value of a property that is not simulated. `hasattr` finds it, and any use of it ends the run."""

    def __init__(self, name: str) -> None:
        self._stop = not_simulated(name)

    def _use(self, *args: Any) -> NoReturn:
        self._stop()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # Python's own probes, such as those of `inspect`.
            raise AttributeError(name)
        self._stop()

    # pybind asks for the repr of an argument that it cannot convert.
    __bool__ = __index__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __repr__ = _use
    __hash__ = object.__hash__


def not_simulated(name: str) -> Callable[..., NoReturn]:
    def stop(*args: Any, **kwargs: Any) -> NoReturn:
        wire.unsupported(f"{name} is not simulated")

    return stop


def imitate(ours: type, real: type, inherited: Collection[str] = (), own: Collection[str] = ()) -> None:
    """Makes each member of `real` that `ours` does not define end the run as inconclusive.

    `inherited` names those that C++ gets right without a back end. Members of other releases are
    removed, for the sake of libraries that probe for them; `own` names those that must stay.
    """
    for name in list(vars(ours)):
        if not (name.startswith("__") or name in own or hasattr(real, name)):
            delattr(ours, name)
    defined = {name for base in ours.__mro__ if base not in real.__mro__ for name in vars(base)}
    for name in set(dir(real)) - defined - set(inherited):
        if name.startswith(("__", "_pybind11")):
            continue
        member, label = getattr(real, name), f"{real.__name__}.{name}"
        if isinstance(member, property):
            member = NotSimulated(label)
        elif isinstance(declared := inspect.getattr_static(real, name), staticmethod):
            member = declared
        elif inspect.isroutine(member):
            member = not_simulated(label)
        setattr(ours, name, member)


def parameters_of(real: type, name: str) -> list[Sequence[str]]:
    """The names of the parameters of each overload, after `self`. pybind has them only in the docstring."""
    lines = re.findall(rf"^(?:\d+\. )?{name}\(self: (.*)\) -> ", getattr(real, name).__doc__, re.MULTILINE)
    return [re.findall(r", (\w+): ", line) for line in lines]
