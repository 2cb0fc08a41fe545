"""Use so few tokens that the ranks route them to different experts."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import deepspeed_zero3_mixtral as job

job.main(length=2)
