"""The last shard is shorter than the others."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import datasets_streaming as job

job.main(shard_sizes=(8, 8, 8, 4))
