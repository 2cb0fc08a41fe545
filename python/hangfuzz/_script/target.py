"""The script or module that the user named, and running it as Python would."""

from __future__ import annotations

import importlib
import inspect
import os
import runpy
import sys
import types
from dataclasses import dataclass

from .failures import BadInput
from .modules import module_files
from .rewriting import compile_file


@dataclass(frozen=True)
class Target:
    name: str
    is_module: bool
    arguments: list[str]
    function: str = ""  # Of "file.py::function".

    @staticmethod
    def parse(words: list[str]) -> Target:
        if words[0] == "-m":
            return Target(words[1], True, words[2:])
        file, _, function = words[0].partition("::")
        return Target(file, False, words[1:], function)

    def enter_path(self) -> None:
        """Puts its folder in the place of the entry through which hangfuzz was imported."""
        sys.path[0] = os.getcwd() if self.is_module else os.path.dirname(os.path.realpath(self.name))

    def find_file(self) -> str:
        """Its source, found without running any package's `__init__`."""
        if not self.is_module:
            return os.path.abspath(self.name)
        found = module_files(self.name + ".__main__")
        if len(found) < len(self.name.split(".")) or os.path.basename(found[-1]) in ("", "__init__.py"):
            raise BadInput(f"there is no module '{self.name}' that can be run")
        return found[-1]

    def run(self) -> None:
        sys.argv = [self.name, *self.arguments]
        if self.function:
            _call(os.path.abspath(self.name), self.function)
            return
        main = types.ModuleType("__main__")
        sys.modules["__main__"] = sys.modules["__mp_main__"] = main
        if self.is_module:
            runpy._run_module_as_main(self.name)  # type: ignore[attr-defined]
            return
        main.__file__ = os.path.abspath(self.name)
        exec(compile_file(main.__file__), main.__dict__)


def _call(file: str, name: str) -> None:
    import torch
    import torch.distributed as dist

    folder, parts = os.path.dirname(file), [os.path.splitext(os.path.basename(file))[0]]
    while os.path.isfile(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    sys.path[:1] = [folder, os.getcwd()]
    function = getattr(importlib.import_module(".".join(parts)), name, None)
    if function is None:
        raise ImportError(f"{file} has no function '{name}'")
    if "init_process_group" not in inspect.getsource(function):
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    place = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    function(*place[: len(inspect.signature(function).parameters)])
