"""Finds the library files whose tests matter.

They are those that run, of the packages that lead to a distributed call, and those that the user calls.
"""

from __future__ import annotations

import sys
from types import FrameType

from ..._base.ownership import is_users, jobs_frames, library_of, shown
from ..._rank import Rank, wire


class LibraryFiles:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._packages: set[str] = set()
        self._ran: set[str] = set()
        self._called: set[str] = set()
        self._told: set[str] = set()
        self._is_on = False
        # At each call, since a stuck rank has no last words.
        rank.submitting.subscribe(lambda calls: self._note_stack())
        rank.steps.before_pass.subscribe(self._note_stack)
        rank.ending.subscribe(self._tell)

    def switch(self, is_on: bool) -> None:
        if is_on != self._is_on:
            sys.settrace(self._note_function if is_on else None)
        self._is_on = is_on

    def _note_function(self, frame: FrameType, event: str, argument: object) -> None:
        if library_of(file := frame.f_code.co_filename):
            self._ran.add(file)
            if frame.f_back is not None and is_users[frame.f_back.f_code.co_filename]:
                self._called.add(file)

    def _note_stack(self) -> None:
        if self._is_on:
            self._packages.update(library_of(frame.f_code.co_filename) for frame in jobs_frames())
            self._tell()

    def _tell(self) -> None:
        for file in self._ran - self._told if self._is_on and self._rank.driver.is_active() else ():
            if file in self._called or library_of(file) in self._packages:
                self._told.add(file)
                wire.library_file(shown(file))
