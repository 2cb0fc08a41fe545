"""For each incident, the report names the lines that disagree and the kind of fix."""

import subprocess

import corpus
import pytest
from checkout import ROOT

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
IN_PYTHON = [
    ("rank0_metric_compute", ["accuracy.compute()", "logits = model("], "sync_on_compute=False"),
    ("meter_default_cuda_device", ["dist.all_reduce(pair)"], "set the device"),
    ("uneven_validation", ["logits = model(", "dist.barrier()"], "pad the shards"),
    ("gradscaler_skips_step", ["dist.all_reduce(flat)", "dist.barrier()"], "before the scaler looks"),
    ("lightning_reload_dataloader", ["trainer.fit("], "all-reduce the value first"),
    ("rank0_eval_through_ddp", ["logits = self.model(", "dist.barrier()"], "call the inner module"),
]
IN_EVERY_TEST_RUN = {"gradscaler_skips_step", "rank0_eval_through_ddp"}


def check(outcome, folder, codes, fix):
    lines = []
    for side in outcome.finding["cause"]:
        file, number = side["site"].rsplit(":", 1)
        lines.append((folder / file).read_text().splitlines()[int(number) - 1].strip())
    assert all(any(code in line for line in lines) for code in codes), lines
    assert all(line in outcome.text for line in lines)
    assert fix in outcome.finding["hint"]
    assert fix in " ".join(outcome.text.split())


@pytest.mark.parametrize(("name", "codes", "fix"), IN_CPP, ids=[row[0] for row in IN_CPP])
def test_in_cpp(cli, name, codes, fix):
    check(cli("fuzz", "--runs", "30", name), ROOT, codes, fix)


def test_every_finding_of_the_catalogue_has_a_hint(cli, program):
    listed = subprocess.check_output([program, "list"], text=True)
    faulty = [line.split()[0] for line in listed.splitlines() if line.split()[2] != "ok"]
    results = cli("suite", "--runs", "200", *(name for name in faulty if name != "three-d-parallel")).result[
        "results"
    ]
    hints = {result["target"]: [finding["hint"] for finding in result["findings"]] for result in results}
    assert [name for name, own in hints.items() if not all(own)] == []
    assert all("find_unused_parameters" in hint for hint in hints["unused-head"])
    assert "sorted" in hints["hash-order-metrics"][0]
    assert "this barrier at the same place" in hints["barrier-meets-all-reduce"][0]


@pytest.mark.parametrize(
    ("name", "codes", "fix"),
    [
        pytest.param(*row, id=row[0], marks=[] if row[0] in IN_EVERY_TEST_RUN else pytest.mark.long)
        for row in IN_PYTHON
    ],
)
def test_in_python(cli, tmp_path, name, codes, fix):
    corpus.case(name).write_bug(tmp_path)
    outcome = cli("run", "train.py")
    check(outcome, tmp_path, codes, fix)
    if "lightning" in name:
        assert "Lightning broadcasts a stop flag before each training batch" in outcome.text
