"""Five evaluation prompts make two batches on rank 0, and one on rank 1."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import trl_sft_completions as job

job.main(evaluation_size=5)
