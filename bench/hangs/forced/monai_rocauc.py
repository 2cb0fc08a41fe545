"""Rank 0 gets one sample more than rank 1."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import monai_rocauc as job

job.main(size=61)
