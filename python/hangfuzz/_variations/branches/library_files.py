"""Finds the library files whose tests matter: those that run, of the packages that lead to a distributed call."""

from __future__ import annotations

import sys
import traceback
from types import FrameType

from ..._base.ownership import is_users, library_of, shown
from ..._rank import Rank, wire


class LibraryFiles:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._packages: set[str] = set()
        self._ran: set[str] = set()
        self._told: set[str] = set()
        # At each call, since a stuck rank has no last words.
        rank.submitting.subscribe(lambda calls: self._note_stack())
        rank.steps.before_pass.subscribe(self._note_stack)
        rank.ending.subscribe(self._tell)
        sys.settrace(self._note_function)

    def _note_function(self, frame: FrameType, event: str, argument: object) -> None:
        self._ran.add(frame.f_code.co_filename)

    def _note_stack(self) -> None:
        self._packages.update(library_of(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
        self._packages.discard("")
        self._tell()

    def _tell(self) -> None:
        for file in self._ran - self._told if self._rank.driver.is_active() else ():
            if is_users[file] or library_of(file) in self._packages:
                self._told.add(file)
                wire.watched_file(shown(file), not is_users[file])
