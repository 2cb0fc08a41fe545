"""Rank 0 gets one batch more than rank 1."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import torchmetrics_retrieval as job

job.main(queries=17)
