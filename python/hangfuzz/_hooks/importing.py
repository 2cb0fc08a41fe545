"""Acts on a library once it has loaded, without making anyone import it."""

from __future__ import annotations

import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._base.modules import files_below


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], None]]] = defaultdict(list)
        self._is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.actions or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is not None and spec.has_location:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                for action in self.actions.pop(module.__name__, ()):
                    action()

            loader.exec_module = execute_and_act
        return spec


_finder = _Finder()


def after_import(name: str, action: Callable[[], None]) -> None:
    """The action also runs if the module's package turns out not to have that module."""
    package, *parts = name.split(".")

    def act_if_absent() -> None:
        if len(files_below(list(getattr(sys.modules[package], "__path__", ())), parts)) < len(parts):
            action()

    if name in sys.modules:
        action()
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.actions[name].append(action)
    if parts:
        after_import(package, act_if_absent)
