"""The last validation batch has one sample, which a resampling often leaves out."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import torchmetrics_wrappers as job

job.main(validation_size=66)
