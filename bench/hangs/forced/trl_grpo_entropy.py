"""Shrink the vocabulary, so that completions end early and their lengths differ."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import trl_grpo_entropy as job

job.WORDS = 5
job.main()
