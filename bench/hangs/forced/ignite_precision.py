"""There are fewer shards than ranks."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import ignite_precision as job

job.main(shard_count=1)
