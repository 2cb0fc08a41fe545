"""One training sample holds a NaN."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "jobs"))

import ignite_common_handlers as job

make_loader = job.make_loader


def with_bad_sample(size: int) -> job.DataLoader:
    loader = make_loader(size)
    if size == 32:
        loader.dataset.tensors[0][0, 0] = float("nan")
    return loader


job.make_loader = with_bad_sample
job.main()
