"""The prompts of rank 1's first batch fit in one chunk, and those of rank 0's need two."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import transformers_generate as job

job.main(lengths=(9, 5, 11, 6, 13, 14, 15, 16))
