"""Gives a script the classic process group's rules under a torch that has only NCCL2."""

from importlib.metadata import version

TORCH = tuple(map(int, version("torch").split(".")[:2]))
INSTALLED = "nccl2" if TORCH >= (2, 16) else "classic"
_CLASSIC = """\
import torch.distributed.distributed_c10d as c10d

c10d.Backend._ensure_backend_registered("nccl")
c10d.Backend._plugins["NCCL"] = c10d.Backend._BackendPlugin(c10d._create_nccl_process_group, True)
"""


def with_rules(script, rules):
    """It moves no line of the script, whose first import is to be a line of its own."""
    if rules != INSTALLED:
        (script.parent / "classic_group.py").write_text(_CLASSIC)
        script.write_text(script.read_text().replace("\nimport ", "\nimport classic_group, ", 1))
