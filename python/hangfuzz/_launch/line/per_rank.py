"""What a launch line gives its ranks, beside the environment that they all share."""

from __future__ import annotations

import functools
import json
import os
from dataclasses import dataclass, field

VARIABLE = "HANGFUZZ_LINE"
# In an argument or a variable's value.
RANK, LOCAL_RANK = "{hangfuzz rank}", "{hangfuzz local rank}"


@dataclass(frozen=True)
class PerRank:
    folder: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    is_a_rank: bool = False  # Or the line starts one process, which may start the ranks itself.

    def enter(self, rank: int, local_rank: int) -> None:
        os.environ.update({name: filled(text, rank, local_rank) for name, text in self.variables.items()})
        if self.folder:
            os.chdir(self.folder)


def filled(text: str, rank: int, local_rank: int) -> str:
    return text.replace(RANK, str(rank)).replace(LOCAL_RANK, str(local_rank))


@functools.cache
def of_this_job() -> PerRank:
    """It is empty for a script that was named with no launch line."""
    return PerRank(**json.loads(os.environ.get(VARIABLE, "{}")))
