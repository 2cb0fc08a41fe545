"""Dumps that the installed PyTorch writes, and dumps that its fr_trace reads."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

JOBS = Path(__file__).with_name("hanging_jobs.py")


def line_of(comment):
    return next(
        number
        for number, text in enumerate(JOBS.read_text().splitlines(), 1)
        if text.endswith(f"# {comment}")
    )


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    subprocess.run([sys.executable, JOBS, folder], check=True, timeout=600)
    return folder


@pytest.mark.parametrize("form", ["pickle", "json"])
@pytest.mark.parametrize(
    ("job", "cause", "comments"),
    [
        (
            "evaluates_alone",
            [("0", "broadcast"), ("1", "barrier")],
            ["evaluates", "waits for the evaluation"],
        ),
        ("stalls", [("0,2", "all_reduce"), ("1", "absent")], ["lacks rank 1"]),
        (
            "confuses_a_subgroup",
            [("1", "all_reduce"), ("2", "barrier")],
            ["reduces in the pair", "waits in the pair"],
        ),
    ],
)
def test_a_real_hang(cli, dumps, form, job, cause, comments):
    outcome = cli("diagnose", dumps / job / form)
    assert outcome.cause == cause
    if form == "pickle":
        sites = [side["site"] for side in outcome.finding["cause"] if side["site"]]
        assert sites == [f"{JOBS}:{line_of(comment)}" for comment in comments]


def test_a_real_ring_of_sends_after_every_kind_of_call(cli, dumps):
    if not (dumps / "sends_in_a_ring").exists():
        pytest.skip("this PyTorch does not record Gloo's sends")
    finding = cli("diagnose", dumps / "sends_in_a_ring/pickle").finding
    assert {side["site"] for side in finding["cause"]} == {f"{JOBS}:{line_of('sends first')}"}
    assert "batch_isend_irecv" in finding["hint"]


def test_library_calls_in_a_real_dump_are_explained(cli, dumps):
    outcome = cli("diagnose", dumps / "evaluates_alone/pickle")
    assert "DDP broadcasts buffers in forward" in outcome.text
    assert "DDP all-reduces gradients in backward" in outcome.text
    assert "model.module" in outcome.finding["hint"]


def fr_trace(folder):
    """The collectives that PyTorch's own tool finds, as (name, sequence, matched)."""
    from torch.distributed.flight_recorder.fr_trace import main

    output = folder.parent / "database.pickle"
    main([str(folder), "--output", str(output)])
    _, database = pickle.loads(output.read_bytes())
    return [(call.collective_name, call.collective_seq_id, call.pass_check) for call in database.collectives]


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_fr_trace_finds_the_same_call_in_an_exported_run(cli, tmp_path, backend):
    finding = cli("run", "-n", "4", "--backend", backend, "--dumps", "dumps", "rank0-eval-ddp").finding
    unmatched = [sequence for _, sequence, matched in fr_trace(tmp_path / "dumps") if not matched]
    assert unmatched[0] == finding["cause"][0]["sequence"]


def test_fr_trace_matches_every_call_of_a_clean_run(cli, tmp_path):
    outcome = cli("run", "-n", "4", "--dumps", "dumps", "rank0-metric-sync-fixed")
    collectives = fr_trace(tmp_path / "dumps")
    assert len(collectives) == outcome.result["calls"] // 4
    assert all(matched for _, _, matched in collectives)
