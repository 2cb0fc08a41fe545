"""Starts the ranks of a real job. script/real.cpp gives the arguments."""

from __future__ import annotations

import os
import signal
import socket
import sys

from ..._base.failures import BadInput
from ..._base.processes import die_with_parent
from ..._base.requirements import import_torch
from ..._source.syntax import check_syntax
from . import real_rank, shared_gpus


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def main() -> None:
    die_with_parent(signal.SIGTERM)  # On which torchrun ends its ranks.
    backend, ranks, how, gpus, *words = sys.argv[1:]
    os.environ.setdefault("TORCH_FR_BUFFER_SIZE", "2000")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # All the ranks are on this machine.
    if backend == "gloo":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        check_syntax(real_rank.prepare(words).job.file)
        import_torch()
    except BadInput as error:
        (real_rank.job().folder / "refusal").write_text(str(error))
        return
    if gpus == "share":
        shared_gpus.decide(real_rank.job())
    if how == "spawns":
        real_rank.run_launcher(words)
        return

    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    options = ["--nproc-per-node", ranks, "--master-addr", "127.0.0.1", "--master-port", str(_free_port())]
    start_rank = sys.orig_argv[2].replace(__name__, real_rank.__name__)
    try:
        run.main([*options, "--no-python", sys.executable, "-u", "-c", start_rank, sys.orig_argv[3], *words])
    except ChildFailedError as error:
        first, failure = error.get_first_failure()
        real_rank.job().note_death(first, failure.exitcode)
        sys.exit(1)
