"""The script or module that the user named."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from .failures import BadInput
from .modules import module_files


@dataclass(frozen=True)
class Target:
    name: str
    is_module: bool = False
    arguments: Sequence[str] = ()
    function: str = ""  # Of "file.py::function".
    folder: str = ""  # That it is started in, if that is not the working folder.

    @staticmethod
    def parse(words: list[str], folder: str = "") -> Target:
        if words[0] == "-m":
            return Target(words[1], True, words[2:], folder=folder)
        file, _, function = words[0].partition("::")
        return Target(file, False, words[1:], function, folder)

    def enter_path(self) -> None:
        """Puts its folder in the place of the entry through which hangfuzz was imported."""
        script = os.path.realpath(os.path.join(self.folder, self.name))
        sys.path[0] = os.path.abspath(self.folder) if self.is_module else os.path.dirname(script)

    def find_file(self) -> str:
        """Its source, found without running any package's `__init__`."""
        if not self.is_module:
            return os.path.abspath(os.path.join(self.folder, self.name))
        found = module_files(self.name + ".__main__")
        if len(found) < len(self.name.split(".")) or os.path.basename(found[-1]) in ("", "__init__.py"):
            raise BadInput(f"there is no module '{self.name}' that can be run")
        return found[-1]
