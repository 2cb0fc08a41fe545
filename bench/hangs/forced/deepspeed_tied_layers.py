"""Give the ranks hash seeds that order the two keys differently."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import deepspeed_tied_layers as job

seed = ["1", "3"][int(os.environ["RANK"])]
if os.environ.get("PYTHONHASHSEED") != seed:
    os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, "PYTHONHASHSEED": seed})
job.main()
