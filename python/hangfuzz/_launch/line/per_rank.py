"""What a launch line gives its ranks, beside the environment that they all share."""

from __future__ import annotations

import functools
import json
import os
import re
from dataclasses import dataclass, field

VARIABLE = "HANGFUZZ_LINE"
_PLACEHOLDER = re.compile(r"\{hangfuzz (local )?rank ([+-]\d+)\}")


@dataclass(frozen=True)
class PerRank:
    folder: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    is_a_rank: bool = False  # Or the line starts one process, which may start the ranks itself.

    def enter(self, rank: int, local_rank: int) -> None:
        os.environ.update({name: filled(text, rank, local_rank) for name, text in self.variables.items()})
        if self.folder:
            os.chdir(self.folder)


def placeholder(is_local: bool, offset: int = 0) -> str:
    """For a number in an argument, or in a variable's value, that follows the rank's."""
    return f"{{hangfuzz {'local ' * is_local}rank {offset:+}}}"


def filled(text: str, rank: int, local_rank: int) -> str:
    return _PLACEHOLDER.sub(lambda found: str((local_rank if found[1] else rank) + int(found[2])), text)


@functools.cache
def of_this_job() -> PerRank:
    """It is empty for a script that was named with no launch line."""
    return PerRank(**json.loads(os.environ.get(VARIABLE, "{}")))
