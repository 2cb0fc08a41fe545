"""The stream has one example left over, which makes one more batch on rank 0."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import datasets_split_by_node as job

job.main(size=33)
