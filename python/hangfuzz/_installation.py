"""Tells `hangfuzz doctor` what this Python has. python/installation.cpp reads the lines, in this order."""

from __future__ import annotations

import platform
import sys
import sysconfig
from collections.abc import Iterator

from ._script.failures import BadInput
from ._script.requirements import import_torch

_ANSWER_DESCRIPTOR = 3


def _parts() -> Iterator[tuple[bool, str]]:
    yield True, f"{platform.python_version()}, {sys.executable}"
    try:
        import_torch()
    except (BadInput, OSError) as error:
        yield False, str(error)
        return
    import torch
    import torch.distributed as dist

    yield True, f"{torch.__version__}, {torch.__path__[0]}"
    for built_in in (dist.is_gloo_available(), dist.is_nccl_available()):
        yield built_in, "built in" if built_in else "this PyTorch was built without it"


def main() -> None:
    with open(_ANSWER_DESCRIPTOR, "w", buffering=1, errors="surrogateescape") as answer:
        print(sysconfig.get_path("scripts"), file=answer)
        for usable, detail in _parts():
            print("+" if usable else "-", detail.replace("\n", " "), sep="", file=answer)
