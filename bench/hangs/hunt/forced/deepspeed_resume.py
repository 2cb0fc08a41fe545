"""Each rank is a node with its own disk. The job ends after one epoch, and is started again."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import deepspeed_resume as job

os.environ.update(LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
disk = f"node{os.environ['RANK']}"
job.main(disk, epochs=1)
job.main(disk)
