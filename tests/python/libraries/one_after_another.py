"""Runs the DDP, FSDP2, Accelerate and Lightning scripts as one job, to share the cost of imports."""

import runpy
import sys
from pathlib import Path

import accelerate  # noqa: F401
import lightning  # noqa: F401

for script, *arguments in (["wrappers.py", "ddp", "fsdp2"], ["with_accelerate.py"], ["with_lightning.py"]):
    sys.argv[1:] = arguments
    runpy.run_path(str(Path(__file__).with_name(script)), run_name="__main__")
