"""The last batch of rank 0 has one sample more than that of rank 1."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import torchmetrics_roc as job

job.main(size=61)
