"""Finds the files of a module without importing it."""

from __future__ import annotations

import importlib.util
import os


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
