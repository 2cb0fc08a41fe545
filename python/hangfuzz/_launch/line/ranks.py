"""From one or two ranks that a line has started, what any rank of the job is given."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Mapping, Sequence

from .. import environment
from . import per_rank
from .program import Program

_NUMBERS = re.compile(r"(\d+)")
_LOCAL_RANK_OPTION = re.compile(r"(?<=^--local[-_]rank=)\d+$")
_GPUS = "CUDA_VISIBLE_DEVICES"
_OF_A_SHELL = ("_", "SHLVL", "OLDPWD")


def _general(text: str, other_text: str, one: Program, other: Program) -> str:
    """With a placeholder for each number that follows the two ranks' own."""
    parts, other_parts = _NUMBERS.split(text), _NUMBERS.split(other_text)
    if one is other or len(parts) != len(other_parts):
        return _LOCAL_RANK_OPTION.sub(per_rank.LOCAL_RANK, text)
    placeholders = {
        (str(one.rank), str(other.rank)): per_rank.RANK,
        (str(one.local_rank), str(other.local_rank)): per_rank.LOCAL_RANK,
    }
    pairs = zip(parts, other_parts, strict=True)
    return "".join(pair[0] if pair[0] == pair[1] else placeholders.get(pair, pair[0]) for pair in pairs)


class Ranks:
    def __init__(self, stopped: Sequence[Program], inherited: Mapping[str, str]) -> None:
        one, *others = sorted(stopped, key=lambda program: (program.is_numbered, program.rank))
        other = next((rank for rank in others if len(rank.words) == len(one.words)), one)
        self.python, self.script = one.python, one.script
        self.count, self.nodes = max(program.size for program in stopped)
        self.words = [_general(*pair, one, other) for pair in zip(one.words, other.words, strict=True)]
        given = {
            name: _general(value, other.environment.get(name, value), one, other)
            for name, value in one.environment.items()
            if value != inherited.get(name) and name not in _OF_A_SHELL and not name.startswith("HANGFUZZ_")
        }
        if _GPUS in given and given[_GPUS] == one.environment[_GPUS]:
            # The simulated node has a GPU for each rank. A rank that is given one of its own keeps that.
            del given[_GPUS]
            if other.environment.get(_GPUS, one.environment[_GPUS]) != one.environment[_GPUS]:
                given[_GPUS] = per_rank.LOCAL_RANK
        if "PYTHONPATH" in given:  # A warm parent stays in hangfuzz's own working folder.
            folders = given["PYTHONPATH"].split(os.pathsep)
            given["PYTHONPATH"] = os.pathsep.join(
                os.path.abspath(os.path.join(one.folder, f)) for f in folders
            )
        own = {
            name: given.pop(name)
            for name, value in list(given.items())
            if environment.tells_a_place(name) or value != per_rank.filled(value, 0, 0)
        }
        settings = per_rank.PerRank(one.folder, own, one.is_numbered)
        self.environment = given | {per_rank.VARIABLE: json.dumps(dataclasses.asdict(settings))}
