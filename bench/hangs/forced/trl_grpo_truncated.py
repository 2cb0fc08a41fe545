"""Allow so few tokens that every completion of one rank is truncated in some step."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import trl_grpo_truncated as job

job.main(max_completion_length=2)
