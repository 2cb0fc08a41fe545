"""Runs the user's script, module or function as Python would."""

from __future__ import annotations

import importlib
import inspect
import os
import runpy
import sys
import types

from .._rank import Rank
from .._source.rewriting import Rewriter
from .line import per_rank


def run_target(rank: Rank, number: int = 0, local_number: int = 0) -> None:
    target = rank.job.target
    sys.argv = [target.name, *(per_rank.filled(word, number, local_number) for word in target.arguments)]
    if target.function:
        _call(rank.job.file, target.function)
        return
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    if target.is_module:
        runpy._run_module_as_main(target.name)  # type: ignore[attr-defined]
        return
    main.__file__ = rank.job.file
    exec(rank.part(Rewriter).compile(main.__file__), main.__dict__)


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
