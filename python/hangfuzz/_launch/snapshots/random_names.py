"""The generators that name temporary files and the locks of `multiprocessing`.

Each draws a new seed when the process's number changes, which would shift the script's unseeded generators.
"""

from __future__ import annotations

import posix
import weakref
from typing import Any

from ..._base.events import Function
from ..._hooks import seeds


class RandomNames:
    def __init__(self) -> None:
        self._generators: weakref.WeakSet[Any] = weakref.WeakSet()
        seeds.RANDOM_NAME.subscribe(self._draw)

    def _draw(self, proceed: Function, generator: Any) -> Any:
        name = proceed(generator)
        self._generators.add(generator)
        return name

    def inherit_from(self, process: int) -> None:
        """In a fork of that process."""
        for generator in self._generators:
            if generator._rng_pid == process:
                generator._rng_pid = posix.getpid()
