"""Acts on a library once it has loaded, without making anyone import it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_actions: dict[str, Callable[[Any], None]] = {}


class _Finder:
    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _actions or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None and spec.has_location:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _actions[name](module)

            loader.exec_module = execute_and_act
        return spec


def after_import(name: str, action: Callable[[Any], None]) -> None:
    if not _actions:
        sys.meta_path.insert(0, _Finder())
    _actions[name] = action
    if name in sys.modules:
        action(sys.modules[name])
