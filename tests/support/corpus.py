"""The scripts of tests/corpus, with their labels. Its README says what each label means."""

import csv
import shutil
import subprocess
from dataclasses import dataclass

from checkout import ROOT
from rule_sets import INSTALLED, TORCH

FOLDER = ROOT / "tests/corpus"
SCRIPT = "train.py"


@dataclass(frozen=True)
class Case:
    name: str
    ranks: tuple[int, ...]
    backends: tuple[str, ...]
    finds: str
    runs: int
    blame: frozenset[int]
    decides: frozenset[int]
    flags: tuple[str, ...]

    @property
    def has_bug(self):
        return self.finds != "none"

    def cluster(self, command):
        """The options that give the case its ranks. A plain run takes only the first world size."""
        sizes = self.ranks[:1] if command == "run" else self.ranks
        return [*self.flags] or ["-n", ",".join(map(str, sizes))]

    def write_bug(self, folder):
        """Writes train.py, and the modules that it may import. Returns the script's path."""
        shutil.copytree(FOLDER / "helpers", folder, dirs_exist_ok=True)
        return shutil.copyfile(FOLDER / f"{self.name}.py", folder / SCRIPT)

    def write_fix(self, folder):
        """The same for the correct script."""
        script = self.write_bug(folder)
        if self.has_bug:
            subprocess.run(["patch", "--quiet", script, FOLDER / f"{self.name}.diff"], check=True)
        return script


def _items(cell, separator=","):
    return () if cell == "-" else tuple(cell.split(separator))


def _backends(cell):
    met = {INSTALLED: "nccl", "gloo-avg": "gloo" if TORCH >= (2, 8) else ""}
    names = (met.get(name, name) for name in _items(cell))
    return tuple(name for name in names if name in ("nccl", "gloo"))


def _case(row):
    return Case(
        name=row["name"],
        ranks=tuple(map(int, _items(row["ranks"]))),
        backends=_backends(row["backends"]),
        finds=row["finds"],
        runs=int(row["runs"]),
        blame=frozenset(map(int, _items(row["blame"]))),
        decides=frozenset(map(int, _items(row["decides"]))),
        flags=_items(row["flags"], " "),
    )


def cases():
    with (FOLDER / "cases.tsv").open() as table:
        return [_case(row) for row in csv.DictReader(table, delimiter="\t")]


def case(name):
    (found,) = (case for case in cases() if case.name == name)
    return found
