"""Runs first in each Python process of a launch line, and stops the one that is a rank.

Launchers are left to run. They see simulated GPUs.

A process that starts with LOCAL_RANK and WORLD_SIZE set is a rank. Any other goes on until it joins a group,
spawns ranks or begins to train. Then it is the job, and the line runs a second time up to its start, so that
the files are as it found them.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from ..._base.events import Function
from ..._hooks.importing import after_import
from .program import NODES_AND_SIZE
from .stand_ins import COUNTED

_NUMBER = "HANGFUZZ_PROGRAM"


def _ask(address: str, kind: str, **fields: object) -> str:
    """The founder does not answer a process that is to go no further."""
    with socket.socket(socket.AF_UNIX) as founder:
        founder.connect(f"\0{address}")
        founder.sendall(json.dumps({"kind": kind, **fields}).encode())
        founder.shutdown(socket.SHUT_WR)
        return founder.recv(64).decode() or os._exit(1)


def _words() -> list[str]:
    """Without the interpreter's own options."""
    first, *arguments = sys.argv
    if first != "-m":
        return sys.argv
    return ["-m", sys.orig_argv[-len(sys.argv)].removeprefix("-m"), *arguments]


def _launch_on_one_node(proceed: Function, launcher: Any, *args: Any) -> Any:
    """The other nodes will never come, and a real job may be using the line's port."""
    config = launcher._config
    os.environ[NODES_AND_SIZE] = f"{config.min_nodes} {config.nproc_per_node}"
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    vars(config).update(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=2,
        max_restarts=0,
        rdzv_backend="c10d",
        rdzv_endpoint="",
        rdzv_configs={"store_type": "file"},
        local_addr="127.0.0.1",
        numa_options=None,
    )
    if launcher._entrypoint is getattr(sys.modules.get("torch.distributed.run"), "run_script_path", ""):
        launcher._entrypoint = sys.executable
    return proceed(launcher, *args)


def _watch_torch(address: str, gpus: int, is_the_line: bool) -> None:
    import torch

    from ... import _cuda
    from ..._hooks import autograd, distributed, interpreter, processes
    from ..._hooks.registry import calling_frame

    def is_the_job(*unused: object, rank: int = -1, size: int = -1, **options: object) -> None:
        _ask(address, "job", number=int(os.environ[_NUMBER]), rank=rank, size=size)

    def join(url: str, rank: int = -1, world_size: int = -1, **options: object) -> None:
        import multiprocessing

        is_spawned = multiprocessing.parent_process() is not None
        is_the_job() if is_spawned else is_the_job(rank=rank, size=world_size)

    def count_gpus(proceed: Function) -> Any:
        frame = calling_frame()
        module = "torch" if frame is None else frame.f_globals.get("__name__", "")
        if module.partition(".")[0] != "torch" or module == "torch.distributed.run":
            Path(os.environ.get(COUNTED, os.devnull)).touch()
        return proceed()

    named = {name: os.environ[name] for name in ("CUDA_VISIBLE_DEVICES",) if name in os.environ}
    _cuda.install(gpus)
    os.environ.update(named)
    _cuda.start(_cuda.Listener())
    interpreter.COUNT_GPUS.subscribe(count_gpus)
    processes.LAUNCH.subscribe(_launch_on_one_node)
    distributed.RENDEZVOUS.redirect(join)
    for hook in (distributed.NEW_GROUP, processes.SPAWN, autograd.NEW_OPTIMIZER, autograd.BACKWARD):
        hook.redirect(is_the_job)
    if is_the_line:  # Nothing follows it, so a large model need not be built to be sure.
        torch.nn.modules.module.register_module_parameter_registration_hook(is_the_job)


def _run_own_sitecustomize() -> None:
    """Ours has taken the place of the installation's."""
    ours = sys.modules.pop("sitecustomize")
    sys.path.remove(os.path.dirname(ours.__file__ or ""))
    if importlib.util.find_spec("sitecustomize") is not None:
        importlib.import_module("sitecustomize")
    sys.modules.setdefault("sitecustomize", ours)


def start(address: str, gpus: int, founder: int) -> None:
    is_the_line = os.getppid() == founder
    if "--multiprocessing-fork" not in sys.argv:  # It is a part of the program that started it.
        described = {"python": sys.executable, "words": _words(), "environment": dict(os.environ)}
        os.environ[_NUMBER] = _ask(address, "start", folder=os.getcwd(), is_the_line=is_the_line, **described)
    _run_own_sitecustomize()
    after_import("torch", functools.partial(_watch_torch, address, gpus, is_the_line))
