"""What the processes of a real job share: its settings, and a folder for what each has to say."""

from __future__ import annotations

import contextlib
import hashlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

Key = tuple[str, int, int]  # A point, a rank or -1 for all, and an occurrence.

_now = time.time  # Whatever a replay later shows the script.


@dataclass(frozen=True)
class JobFolder:
    folder: Path
    ranks: int
    timeout: float
    is_replay: bool
    step_time: float | None
    steps: int | None
    short_epochs: int | None
    short_loops: int | None
    short_batches: int | None
    choices: dict[Key, float]

    @staticmethod
    def load(folder: Path) -> JobFolder:
        words = (folder / "job").read_text().split("\0")[:-1]
        ranks, timeout, is_replay, step_time, steps, epochs, loops, batches, *rest = words
        fields = zip(*[iter(rest)] * 4, strict=True)
        choices = {(point, int(rank), int(visit)): float(value) for point, rank, visit, value in fields}
        return JobFolder(
            folder,
            int(ranks),
            float(timeout),
            is_replay == "1",
            float(step_time) if step_time else None,
            int(steps) if steps else None,
            int(epochs) if epochs else None,
            int(loops) if loops else None,
            int(batches) if batches else None,
            choices,
        )

    def choice(self, point: str, rank: int, occurrence: int) -> float | None:
        return self.choices.get((point, rank, occurrence), self.choices.get((point, -1, occurrence)))

    def note_ending(
        self, rank: int, kind: str, file: str, line: int, summary: str = "", detail: str = ""
    ) -> None:
        """`kind` is "fails", "waits", "stands" or "unsupported". A rank's first note counts."""
        fields = kind, _now(), file, line, summary, detail
        text = "".join(str(field).replace("\0", " ") + "\0" for field in fields)
        draft = self.folder / f"draft{os.getpid()}"
        if not (self.folder / f"ending{rank}").exists():
            draft.write_text(text, errors="backslashreplace")
            draft.replace(self.folder / f"ending{rank}")

    def note_death(self, rank: int, status: int) -> None:
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
        self.note_ending(rank, "fails", "", 0, f"the process {how}")

    def is_ending(self) -> bool:
        return any(self.folder.glob("ending*"))

    def note_cut(self, what: str) -> None:
        with (self.folder / "cuts").open("a", errors="backslashreplace") as cuts:
            cuts.write(what + "\0")

    def note_leaving(self, rank: int) -> None:
        self.settle(f"rank {rank} has left", "yes")

    def have_all_left(self) -> bool:
        return all(self.settled(f"rank {rank} has left") for rank in range(self.ranks))

    def _place_of(self, key: str) -> Path:
        return self.folder / "settled" / hashlib.sha256(key.encode(errors="replace")).hexdigest()

    def settle(self, key: str, value: str) -> str:
        """The value that the first rank to use this key gave."""
        with contextlib.suppress(FileExistsError):
            os.symlink(value, self._place_of(key))  # A link is made whole, or not at all.
        return os.readlink(self._place_of(key))

    def settled(self, key: str) -> str | None:
        try:
            return os.readlink(self._place_of(key))
        except FileNotFoundError:
            return None
