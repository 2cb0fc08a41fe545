"""From one or two ranks that a line has started, what any rank of the job is given."""

from __future__ import annotations

import dataclasses
import itertools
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


class RanksDiffer(Exception):
    """In more than the numbers that count them."""

    def __init__(self, text: str, other_text: str) -> None:
        super().__init__(
            f"the line gives one rank '{text}' where it gives another '{other_text}'. "
            "Ranks that differ in more than their numbers are not simulated"
        )


def _general(text: str, other_text: str, one: Program, other: Program) -> str:
    """With a placeholder for each number that follows the two ranks' own."""
    if one is other:
        return _LOCAL_RANK_OPTION.sub(per_rank.placeholder(is_local=True), text)
    parts, other_parts = _NUMBERS.split(text), _NUMBERS.split(other_text)
    if parts[::2] != other_parts[::2]:
        raise RanksDiffer(text, other_text)
    for at in range(1, len(parts), 2):
        number, step = int(parts[at]), int(other_parts[at]) - int(parts[at])
        if step and step == other.local_rank - one.local_rank:
            parts[at] = per_rank.placeholder(True, number - one.local_rank)
        elif step and step == other.rank - one.rank:
            parts[at] = per_rank.placeholder(False, number - one.rank)
        elif step:
            raise RanksDiffer(text, other_text)
    return "".join(parts)


def _given(one: Program, other: Program, inherited: Mapping[str, str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, value in one.environment.items():
        other_value = other.environment.get(name, "")
        if name in _OF_A_SHELL or name.startswith("HANGFUZZ_") or value == other_value == inherited.get(name):
            continue
        if name == _GPUS:  # The simulated node has a GPU for each rank. One that is given its own keeps that.
            given |= {name: per_rank.placeholder(is_local=True)} if value != other_value else {}
        elif environment.tells_a_place(name):
            given[name] = value
        else:
            given[name] = _general(f"{name}={value}", f"{name}={other_value}", one, other).partition("=")[2]
    return given


class Ranks:
    def __init__(self, stopped: Sequence[Program], inherited: Mapping[str, str]) -> None:
        one, *others = sorted(stopped, key=lambda program: (program.is_numbered, program.rank))
        # A script that starts copies of itself as the other ranks is simulated as under torchrun.
        other = next((rank for rank in others if rank.is_numbered == one.is_numbered), one)
        self.python, self.script = one.python, one.script
        self.count, self.nodes = max(program.size for program in stopped)
        pairs = itertools.zip_longest(one.words, other.words, fillvalue="")
        self.words = [_general(*pair, one, other) for pair in pairs]
        if self.words[0] != one.words[0]:
            raise RanksDiffer(one.words[0], other.words[0])
        self.removed = sorted(inherited.keys() - one.environment.keys() - {"HANGFUZZ_SANDBOX", *_OF_A_SHELL})
        given = _given(one, other, inherited)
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
