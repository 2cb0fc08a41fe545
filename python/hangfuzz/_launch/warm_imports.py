"""Imports libraries in the warm parent, except those that each rank must import for itself.

Those read RANK, change the working folder, remove a file, leave a file open or a thread running, or fail
halfway.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import itertools
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

from .._base.descriptors import open_descriptors
from .._base.events import Function
from .._base.ownership import is_users
from .._base.processes import flush_output
from .._hooks import interpreter
from .._rank import Rank, wire
from .._rank.channel import PARENTS_LINK
from .._sandbox import Sandbox
from . import descendants

_COLD = "HANGFUZZ_COLD_PACKAGES"
_SECONDS_FOR_THREAD_TO_END = 0.2  # Such as a timer that has been cancelled.
_HARMLESS_TO_SHARE = ("/proc/", "/sys/", "/dev/null", "/dev/random", "/dev/urandom")
# These read a variable into `rank_zero_only.rank` and keep nothing else, so `tell_rank` can put it right.
_RANK_ZERO_ONLY = {
    "lightning.fabric.utilities.rank_zero": "RANK",
    "lightning_fabric.utilities.rank_zero": "RANK",
    "torchmetrics.utilities.prints": "LOCAL_RANK",
}


class _ProcessState:
    """What this process holds that its forks would share, or lose."""

    def __init__(self) -> None:
        self.folder = os.getcwd()
        self._streams = os.dup(1), os.dup(2)
        self._children = descendants.children()
        self._descriptors = open_descriptors()
        self._threads = set(sys._current_frames())

    def _has_new_files(self) -> bool:
        new = set(open_descriptors().values()) - set(self._descriptors.values())
        return any(not path.startswith(_HARMLESS_TO_SHARE) for path in new)

    def has_changed(self) -> bool:
        for thread in threading.enumerate():
            if thread.ident not in self._threads and not isinstance(thread, threading._DummyThread):
                thread.join(_SECONDS_FOR_THREAD_TO_END)
        if self._has_new_files():
            gc.collect()
        has_helpers = bool(
            sys._current_frames().keys() - self._threads or descendants.children() - self._children
        )
        return has_helpers or self._has_new_files() or os.getcwd() != self.folder

    def start_again(self, sandbox: Sandbox, variables: dict[str, str]) -> NoReturn:
        flush_output()
        descendants.end_all(spared=self._children)
        sandbox.begin_imports()
        os.chdir(self.folder)
        for stream, original in enumerate(self._streams, 1):
            os.dup2(original, stream)
        for descriptor in open_descriptors().keys() - self._descriptors.keys():
            os.set_inheritable(descriptor, False)
        os.set_inheritable(PARENTS_LINK, True)
        os.execve(sys.executable, sys.orig_argv, variables | sandbox.variables_for_exec())

    def close(self) -> None:
        for descriptor in self._streams:
            os.close(descriptor)


def _import(module: str, names: list[str]) -> bool:
    """False if it failed and left parts behind, which a second try would not attach to their package."""
    known = set(sys.modules)
    try:
        importlib.__import__(module, fromlist=names)
        for name in names:
            getattr(sys.modules[module], name, None)  # Some libraries load their parts only now.
    except (Exception, SystemExit):
        # A rank reports the same error with the user's line, unless the script has prepared the way.
        packages = (name.rpartition(".")[0] for name in sys.modules.keys() - known)
        return all(package in sys.modules for package in packages if package)
    return True


def _loading_module() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return "" if frame is None else frame.f_globals.get("__name__", "")


def _must_be_cold(reader: str) -> bool:
    return reader not in _RANK_ZERO_ONLY and reader.partition(".")[0] != "torch"


def _is_installed(file: str) -> bool:
    return not is_users[file] and not file.endswith("__main__.py")


def tell_rank() -> None:
    for name, variable in _RANK_ZERO_ONLY.items():
        if name in sys.modules:
            sys.modules[name].rank_zero_only.rank = int(os.environ.get(variable, 0))


class WarmImports:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._sandbox = rank, rank.part(Sandbox)
        self._cold = set(os.environ.pop(_COLD, "").split())
        self._first_environment = dict(os.environ)
        self._known_count = 0
        self.counted_gpus = False  # Whether a library has asked for their number.

    @contextmanager
    def importing_torch(self) -> Iterator[None]:
        """No rank can do without it, so whatever it writes is kept for all runs. Call `warm` afterwards."""
        self._sandbox.begin_imports()
        yield
        self._sandbox.keep_imports()
        atexit._clear()  # These would remove what all the ranks share.
        interpreter.COUNT_GPUS.subscribe(self._count_gpus)
        # At each call, since a stuck rank has no last words.
        self._rank.submitting.subscribe(lambda calls: self.tell_imports())

    def _count_gpus(self, proceed: Function) -> Any:
        self.counted_gpus = self.counted_gpus or not _loading_module().startswith("torch._")
        return proceed()

    def warm(self, imports: Iterable[tuple[str, list[str]]], differing: set[str]) -> None:
        """Imports each module, and takes the names from it.

        A package is left for each rank to import, and this process starts afresh, if as it loads it reads a
        variable that differs between this process and a rank, changes the job's folder, removes a file, or
        leaves a file open or a thread or process running. What else it writes, such as a cache, is kept.
        """
        readers: set[str] = set()  # The modules that have read one of those as they loaded.
        handlers: list[Any] = []

        def read(proceed: Function, environment: object, key: str) -> Any:
            if key in differing:
                readers.add(_loading_module())
            return proceed(environment, key)

        def register(proceed: Function, handler: Any, /, *args: Any, **kwargs: Any) -> Any:
            handlers.append(handler)
            return proceed(handler, *args, **kwargs)

        self._sandbox.begin_imports()
        before = _ProcessState()
        with interpreter.READ_VARIABLE.subscribed(read), interpreter.AT_EXIT.subscribed(register):
            for module, names in imports:
                package = module.partition(".")[0]
                if package in self._cold or (module in sys.modules and not names):
                    continue
                handlers.clear()
                is_cold = (
                    not _import(module, names) or any(map(_must_be_cold, readers)) or before.has_changed()
                )
                if is_cold or (files := self._sandbox.keep_imports(unless_in=before.folder)) == "refused":
                    before.start_again(
                        self._sandbox, self._first_environment | {_COLD: " ".join({*self._cold, package})}
                    )
                if files == "kept":  # The first rank to end would remove what the others still use.
                    for handler in handlers:
                        atexit.unregister(handler)
        before.close()
        self._sandbox.end_imports()
        self._known_count = len(sys.modules)

    def tell_imports(self) -> None:
        """The library modules that this rank has had to import since it last told."""
        added, self._known_count = len(sys.modules) - self._known_count, len(sys.modules)
        if added <= 0:
            return
        # They are the last ones. To touch the others would copy from the parent each page that holds one.
        latest = list(itertools.islice(reversed(sys.modules.values()), added))
        specs = [getattr(module, "__dict__", {}).get("__spec__") for module in latest]
        wire.imported(
            *(spec.name for spec in specs if spec and spec.has_location and _is_installed(spec.origin))
        )
