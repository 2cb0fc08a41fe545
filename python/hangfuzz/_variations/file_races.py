"""Races on files: another rank may get ahead just before the script looks at one."""

from __future__ import annotations

from typing import Any

from .._base.events import Function
from .._hooks import files
from .._hooks.registry import called_by_user
from .._rank import Rank

_LOOKS_BEFORE_POLLING = 100
_MAX_RACES = 1000  # A data set may look for each of its files.


class FileRaces:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._last_look: object = None
        self._repeats = self._races = 0
        for hook in (*files.TESTS, *files.GLOBS, *files.LISTINGS, files.TORCH_LOAD):
            hook.subscribe(self._look)

    def _look(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self._rank.may_vary and called_by_user():
            look = proceed, str(args[:1]), self._rank.driver.calls
            self._last_look, self._repeats = look, self._repeats + 1 if look == self._last_look else 0
            self._races += 1
            polling = self._repeats >= _LOOKS_BEFORE_POLLING
            if polling or self._races <= _MAX_RACES:
                self._rank.driver.race(polling)
        return proceed(*args, **kwargs)
