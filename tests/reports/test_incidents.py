"""For each incident, the report names the lines that disagree and the kind of fix."""

import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# The scenario, what each side's line holds, and the fix.
IN_CPP = [
    ("rank0-metric-sync", ["accuracy.compute()", "train_epoch("], "sync_on_compute=False"),
    ("meter-wrong-device", ["global_mean(", "global_mean("], "set the device"),
    ("uneven-validation", ["model.forward(batch)", "barrier()"], "pad the shards"),
    (
        "amp-skipped-step",
        ["average_gradients(", "barrier()"],
        "all-reduce the gradients before the scaler looks",
    ),
    ("dataloader-reload", ["loss.backward()", "barrier()"], "all-reduce the value first"),
    ("rank0-eval-ddp", ["model.forward(batch, no_grad)", "barrier()"], "call the inner module"),
]


def check(outcome, codes, fix):
    lines = []
    for side in outcome.finding["cause"]:
        file, number = side["site"].rsplit(":", 1)
        lines.append((ROOT / file).read_text().splitlines()[int(number) - 1].strip())
    assert all(any(code in line for line in lines) for code in codes), lines
    assert all(line in outcome.text for line in lines)
    assert fix in outcome.finding["hint"]
    assert fix in " ".join(outcome.text.split())


@pytest.mark.parametrize(("name", "codes", "fix"), IN_CPP, ids=[row[0] for row in IN_CPP])
def test_in_cpp(cli, name, codes, fix):
    check(cli("fuzz", "--runs", "30", name), codes, fix)
