"""Reads this process's Flight Recorder rings, without importing torch before the script does."""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Callable
from typing import Any

from ..._base.events import Function
from ..._hooks.importing import after_import

Entry = dict[str, Any]
Ring = dict[str, Any]


class Recorders:
    """PyTorch 2.16 keeps a ring for each back end's name, and cannot list them. So groups are watched."""

    def __init__(self) -> None:
        self._backends: frozenset[str] = frozenset()  # Replaced whole, since another thread reads it.
        self._abandoned: set[tuple[str, int]] = set()
        after_import("torch", self._watch_groups)

    def _watch_groups(self) -> None:
        from ..._hooks.distributed import ATTACH_RECORDER

        if ATTACH_RECORDER.owner() is not None:
            ATTACH_RECORDER.subscribe(self._attach)

    def _attach(self, proceed: Function, group: Any, *args: Any, **kwargs: Any) -> None:
        proceed(group, *args, **kwargs)
        self._backends |= {group._get_backend(kind).name().replace(":", "_") for kind in group._device_types}

    def _readers(self) -> dict[str, Callable[..., bytes]]:
        c10d = getattr(sys.modules.get("torch._C"), "_distributed_c10d", None)
        generic, classic = getattr(c10d, "_dump_fr_trace", None), getattr(c10d, "_dump_nccl_trace", None)
        readers = {name: reader for name, reader in (("gloo", generic), ("classic-nccl", classic)) if reader}
        if generic is not None and "backend:" in (generic.__doc__ or ""):
            readers |= {name: functools.partial(generic, backend=name) for name in sorted(self._backends)}
        return readers

    def read(self, **options: bool) -> dict[str, Ring]:
        """The rings that have entries, by name."""
        rings = {name: pickle.loads(reader(**options)) for name, reader in self._readers().items()}
        return {name: ring for name, ring in rings.items() if ring.get("entries")}

    def oldest_unfinished(self) -> set[tuple[str, int]]:
        """One for each ring that has any, as the ring's name and the entry's number."""
        oldest = set()
        for name, ring in self.read(includeStackTraces=False, onlyActive=True).items():
            waiting = {(name, entry["record_id"]) for entry in ring["entries"] if not entry["retired"]}
            oldest.update(sorted(waiting - self._abandoned)[:1])
        return oldest

    def forget_abandoned(self) -> None:
        """From now on, passes over the entries that PyTorch will never retire. It reads the whole rings."""
        self._abandoned = {
            (name, entry["record_id"])
            for name, ring in self.read(includeStackTraces=False).items()
            for entry in abandoned_in(ring["entries"])
        }


def abandoned_in(entries: list[Entry]) -> list[Entry]:
    """Those of a call that raised, and of a classic NCCL batch, whose last entry stands for all."""
    abandoned: list[Entry] = []
    finished_later = set()
    batch_ends = set()
    for entry in reversed(entries):
        group = tuple(entry["process_group"])
        numbers = group, entry["collective_seq_id"], entry["p2p_seq_id"]
        # Sends and recvs are paired apart, so one may rightly wait while the group's other calls go on.
        series = (group, entry["profiling_name"]) if entry["is_p2p"] else group
        if entry["retired"]:
            finished_later.add(series)
        elif series in finished_later or numbers in batch_ends:
            abandoned.append(entry)
        if entry["profiling_name"].endswith("coalesced"):
            batch_ends.add(numbers)
    return abandoned
