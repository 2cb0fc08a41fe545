"""Reads the signatures that pybind writes into docstrings, without the help of hangfuzz's own reader."""

import re
from typing import NamedTuple


class Parameter(NamedTuple):
    name: str
    type: str
    has_default: bool
    keyword_only: bool

    @property
    def has_name(self):
        return not re.fullmatch(r"arg\d+", self.name)


def overloads_of(cls, name):
    """The parameters of each overload, after `self`."""
    lines = [re.sub(r"^\d+\. ", "", line) for line in getattr(cls, name).__doc__.splitlines()]
    overloads = []
    for line in lines:
        if line.startswith(f"{name}(self: "):
            parameters, keyword_only = [], False
            for part in re.split(r", (?=\w+: |\*, )", line.rpartition(") -> ")[0])[1:]:
                if part == "*":
                    keyword_only = True
                    continue
                declaration, _, default = part.partition(" = ")
                parameters.append(Parameter(*declaration.split(": ", 1), bool(default), keyword_only))
            overloads.append(parameters)
    return overloads
