"""Imports libraries in the warm parent, except those that must see their rank as they load."""

from __future__ import annotations

import importlib
import itertools
import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from .._script.ownership import is_users
from .wire import PARENTS_LINK

_COLD = "HANGFUZZ_COLD_PACKAGES"
_RANK_VARIABLES = frozenset(
    "RANK LOCAL_RANK GROUP_RANK NODE_RANK ROLE_RANK WORLD_SIZE LOCAL_WORLD_SIZE TORCHELASTIC_RUN_ID".split()
)
# These read a variable into `rank_zero_only.rank` and keep nothing else, so `tell_rank` can put it right.
_RANK_ZERO_ONLY = {
    "lightning.fabric.utilities.rank_zero": "RANK",
    "lightning_fabric.utilities.rank_zero": "RANK",
    "torchmetrics.utilities.prints": "LOCAL_RANK",
}

_cold = set(os.environ.pop(_COLD, "").split())
_known_count = 0
counted_gpus = False  # Whether a library has asked for their number.


def watch_gpu_count() -> None:
    cuda = vars(sys.modules["torch.cuda"])
    count = cuda["device_count"]

    def device_count() -> Any:
        global counted_gpus
        counted_gpus = counted_gpus or not _loading_module().startswith("torch._")
        return count()

    cuda["device_count"] = device_count


def warm(imports: Iterable[tuple[str, list[str]]], variables_set: set[str]) -> None:
    """Imports each module, and takes the names from it.

    If a package turns out to read a variable that differs between this process and a rank, the
    process starts afresh, and leaves that package for each rank to import.
    """
    global _known_count
    watched = _RANK_VARIABLES | variables_set
    readers: set[str] = set()
    environment = type(os.environ)
    read = environment.__getitem__

    def watch(self: Any, key: str) -> Any:
        if key in watched:
            readers.add(_loading_module())
        return read(self, key)

    environment.__getitem__ = watch  # type: ignore[method-assign]
    try:
        for module, names in imports:
            package = module.partition(".")[0]
            if package not in _cold:
                _import(module, names)
                if any(_must_be_cold(reader) for reader in readers):
                    os.set_inheritable(PARENTS_LINK, True)
                    os.execve(
                        sys.executable, sys.orig_argv, {**os.environ, _COLD: " ".join({*_cold, package})}
                    )
    finally:
        environment.__getitem__ = read  # type: ignore[method-assign]
    _known_count = len(sys.modules)


def _import(module: str, names: list[str]) -> None:
    try:
        importlib.__import__(module, fromlist=names)
        for name in names:
            getattr(sys.modules[module], name, None)  # Some libraries load their parts only now.
    except (Exception, SystemExit):
        pass  # A rank meets the same error, and reports it with the user's line.


def _loading_module() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return "" if frame is None else frame.f_globals.get("__name__", "")


def _must_be_cold(reader: str) -> bool:
    return reader not in _RANK_ZERO_ONLY and reader.partition(".")[0] != "torch"


def newly_imported() -> list[str]:
    """The library modules that this rank has had to import since it was last asked."""
    global _known_count
    added, _known_count = len(sys.modules) - _known_count, len(sys.modules)
    if added <= 0:
        return []
    # They are the last ones. To touch the others would copy from the parent each page that holds one.
    latest = list(itertools.islice(reversed(sys.modules.values()), added))
    specs = [getattr(module, "__dict__", {}).get("__spec__") for module in latest]
    return [spec.name for spec in specs if spec and spec.has_location and _is_installed(spec.origin)]


def _is_installed(file: str) -> bool:
    return not is_users[file] and not file.endswith("__main__.py")


def tell_rank() -> None:
    for name, variable in _RANK_ZERO_ONLY.items():
        if name in sys.modules:
            sys.modules[name].rank_zero_only.rank = int(os.environ.get(variable, 0))
