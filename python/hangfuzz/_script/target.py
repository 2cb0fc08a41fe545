"""The script or module that the user named, and running it as Python would."""

from __future__ import annotations

import importlib.util
import inspect
import os
import runpy
import sys
import types
from dataclasses import dataclass


class BadInput(Exception):
    """The user's command or script cannot be run at all."""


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
        with open(main.__file__, "rb") as source:
            code = compile(source.read(), main.__file__, "exec", dont_inherit=True)
        exec(code, main.__dict__)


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


def module_files(name: str) -> list[str]:
    """The files that importing a dotted name runs, as far as they exist. A namespace gives ""."""
    top, *parts = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    files = [spec.origin if spec.has_location and spec.origin else ""]
    return files + files_below(list(spec.submodule_search_locations or []), parts)


def files_below(folders: list[str], parts: list[str]) -> list[str]:
    """As `module_files`, for a name inside the package that has these folders."""
    if not parts:
        return []
    for folder in folders:
        path = os.path.join(folder, parts[0])
        init = os.path.join(path, "__init__.py")
        if os.path.isfile(path + ".py") and not os.path.isfile(init):
            return [path + ".py"]
        if os.path.isdir(path):
            return [init if os.path.isfile(init) else "", *files_below([path], parts[1:])]
    return []
