"""No completion of rank 1 can be parsed."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import trl_grpo_log_metric as job

if os.environ["RANK"] == "1":
    job.parse = lambda completion: None
job.main()
