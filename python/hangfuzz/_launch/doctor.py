"""Tells `hangfuzz doctor` what this Python has. script/installation.cpp reads the lines, in this order."""

from __future__ import annotations

import importlib.util
import platform
import sys
import sysconfig
from collections.abc import Iterator

from .._base.failures import BadInput
from .._base.requirements import import_torch, untested_torch_note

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

    yield (
        True,
        f"{torch.__version__}, {torch.__path__[0]}"
        + (f". {note}" if (note := untested_torch_note()) else ""),
    )
    for built_in in (dist.is_gloo_available(), dist.is_nccl_available()):
        yield built_in, "built in" if built_in else "this PyTorch was built without it"
    yield from _hooks()


def _hooks() -> Iterator[tuple[bool, str]]:
    """A line for each, by target. A library that is not installed has none."""
    from .. import _cuda
    from .._hooks.registry import HOOKS
    from .._rank import Driver, current
    from . import rank_main  # noqa: F401  It imports every module that declares one.

    class Patient(Driver):
        def unsupported(self, *unused: object) -> None:  # type: ignore[override]
            """A missing target is to be listed."""

    current().drive_by(Patient())
    _cuda.install(1)
    for target, hook in sorted(HOOKS.items()):
        if not hook.is_lazy or target.startswith("torch"):
            is_there = hook.owner() is not None
            absence = "missing; " if hook.is_required else "not in this release; "
            yield (
                is_there or not hook.is_required,
                f"{hook.name}\t{'' if is_there else absence}for {hook.purpose}",
            )
        elif importlib.util.find_spec(hook.package):
            yield True, f"{hook.name}\tchecked when a job imports it; for {hook.purpose}"


def main() -> None:
    with open(_ANSWER_DESCRIPTOR, "w", buffering=1, errors="surrogateescape") as answer:
        print(sysconfig.get_path("scripts"), file=answer)
        for usable, detail in _parts():
            print("+" if usable else "-", detail.replace("\n", " "), sep="", file=answer)
