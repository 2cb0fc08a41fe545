"""Cut no document, so that the ranks pad their batches to different lengths."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import trl_sft as job

job.main(max_length=128)
