"""What a run is to do with its tests. The names of its points say it all: see fuzz/branch_points.hpp."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Turn(NamedTuple):
    """From this visit of a test on, one operand reads as another number."""

    point: str
    visit: int
    side: int  # 0 for the left operand.
    change: str  # "<", ">" or "=" puts it below, above or at the other operand. Else it is the number itself.
    ranks: str  # All that hold the operand, if they are several: "*", or a list.


class Jump(NamedTuple):
    """Where a counter is `real`, all its tests read it as `later`."""

    point: str
    counter: str  # Its name, with spaces for colons.
    real: int
    later: int


class BranchPlan:
    def __init__(self, points: Sequence[str]) -> None:
        self.survey = ""
        self.explains = self.discovers = False
        self.files: set[str] = set()  # To instrument, beside the user's.
        self.turns: dict[str, list[Turn]] = {}  # By the test's key.
        self.jumps: list[Jump] = []
        self.agreed: set[str] = set()
        self.forced: dict[tuple[str, int], bool] = {}  # By test and visit: the outcome, as the line reads.
        self.breakpoint: tuple[str, str, int] | None = None  # Its point, and the test's key and visit.
        own = [point for point in points if point.startswith("branch.")]
        self.is_empty = not own
        for point in own:
            match point.removeprefix("branch.").split(":", 5):
                case ["survey", survey]:
                    self.survey = survey
                case ["explain"]:
                    self.explains = True
                case ["discover"]:
                    self.discovers = True
                case ["watch", *file]:
                    self.files.add(":".join(file))
                case ["agree", key]:
                    self.agreed.add(key)
                case ["agree", key, visit, outcome]:
                    self.agreed.add(key)
                    self.forced[key, int(visit)] = outcome == "1"
                case ["debug", key, visit, *file]:
                    self.breakpoint = point, key, int(visit)
                    self.files.add(":".join(file))
                case ["test", key, visit, change, ranks, path]:
                    turn = Turn(point, int(visit), "lr".index(change[0]), change[1:], ranks)
                    self.turns.setdefault(key, []).append(turn)
                    self.files.add(path)
                case ["counter", counter, real, later, _, path]:
                    self.jumps.append(Jump(point, counter, int(real), int(later)))
                    self.files.add(path)
