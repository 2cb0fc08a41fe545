"""`hangfuzz diagnose` on stored dumps of real Gloo, and on dumps in NCCL's form (see nccl_dumps.py)."""

import json
import shutil
from pathlib import Path

import nccl_dumps as nccl
import pytest

GLOO = Path(__file__).parent / "gloo_2_14"
both_forms = pytest.mark.parametrize("form", ["pickle", "json"])


@pytest.mark.parametrize(
    ("folder", "cause", "group", "sequence"),
    [
        ("extra_all_reduce", [("0", "all_reduce"), ("1", "barrier")], "world", 5),
        ("missing_rank", [("0-1,3", "all_reduce"), ("2", "absent")], "world", 5),
        ("subgroup_mismatch", [("2", "all_reduce"), ("3", "all_gather")], "2", 3),
    ],
)
def test_real_gloo_dumps(cli, folder, cause, group, sequence):
    outcome = cli("diagnose", GLOO / folder)
    assert outcome.cause == cause
    assert (outcome.finding["cause"][0]["group"], outcome.finding["cause"][0]["sequence"]) == (
        group,
        sequence,
    )
    assert "truth.json" in outcome.notes


def test_a_gloo_call_that_timed_out_is_not_taken_for_finished(cli, tmp_path):
    for path in (GLOO / "missing_rank").glob("rank_*"):
        (tmp_path / path.name).write_text(path.read_text().replace('"retired":false', '"retired":true'))
    assert cli("diagnose", ".").cause == [("0-1,3", "all_reduce"), ("2", "absent")]


@both_forms
def test_mismatch_in_folders_or_files(cli, tmp_path, form):
    paths = [
        rank.write(tmp_path / f"dumps/node{rank.rank // 2}", form=form) for rank in nccl.disagreeing_job(4)
    ]
    (tmp_path / "dumps/slurm-7.out").write_text("log")
    (tmp_path / "dumps/optimizer_0.pkl").write_bytes(b"\x80\x02ctorch\nTensor\n.")
    for arguments in (["dumps"], paths):
        outcome = cli("diagnose", *arguments)
        assert outcome.cause == [("0-2", "all_reduce"), ("3", "barrier")]
        sites = [side["site"] for side in outcome.finding["cause"]]
        assert sites == (["train.py:20", "train.py:21"] if form == "pickle" else [None, None])


def test_both_forms_of_one_job_give_the_lines(cli, tmp_path):
    for form in ("json", "pickle"):
        nccl.write(nccl.disagreeing_job(2), tmp_path, form=form)
    assert cli("diagnose", ".").finding["cause"][1]["site"] == "train.py:21"


def test_nccl_and_gloo_dumps_of_one_rank_are_read_together(cli, tmp_path):
    gpu, host = nccl.job(2), nccl.job(2, steps=0, start_ns=nccl.START_NS + 10**8)
    gpu[0].call("all_reduce", state="scheduled")
    host[1].call("", None, state="scheduled", profiling_name="gloo:barrier")
    nccl.write(gpu, tmp_path / "nccl")
    nccl.write(host, tmp_path / "gloo")
    assert cli("diagnose", ".").cause == [("0", "all_reduce"), ("1", "barrier")]


def test_a_missing_dump_is_not_blamed_while_another_rank_explains_it(cli, tmp_path):
    ranks = nccl.job(4)
    for rank in ranks[:2]:
        rank.call("all_reduce", state="scheduled")
    nccl.write(ranks[:3], tmp_path)
    outcome = cli("diagnose", ".")
    assert outcome.cause == [("0-1", "all_reduce"), ("2", "absent")]
    assert "no dump from rank 3" in outcome.notes


def test_a_missing_dump_is_named_when_all_the_others_wait(cli, tmp_path):
    ranks = nccl.job(4)
    for rank in ranks:
        rank.call("all_reduce", state="started")
    nccl.write(ranks[:3], tmp_path)
    outcome = cli("diagnose", ".")
    assert outcome.cause == [("0-2", "all_reduce"), ("3", "absent")]
    assert "no record" in outcome.finding["summary"]


def test_nothing_found_is_ok_only_with_every_dump(cli, tmp_path):
    paths = nccl.write(nccl.job(3), tmp_path / "dumps")
    assert cli("diagnose", "dumps").status == 0
    paths[1].unlink()
    assert cli("diagnose", "dumps").status == 3


def test_ring_buffers_that_wrapped_at_different_calls(cli, tmp_path):
    ranks = nccl.job(3, steps=50)
    for rank in ranks[:2]:
        for _ in range(4):
            rank.call("all_reduce", state="scheduled")
    nccl.write(ranks, tmp_path, ring=8)
    outcome = cli("diagnose", ".")
    assert outcome.cause == [("0-1", "all_reduce"), ("2", "absent")]
    assert outcome.finding["cause"][0]["sequence"] == 51
    assert "wrapped" in outcome.notes


@both_forms
def test_a_file_cut_short_is_not_taken_for_an_absent_rank(cli, tmp_path, form):
    paths = nccl.write(nccl.disagreeing_job(3), tmp_path, form=form)
    paths[0].write_bytes(paths[0].read_bytes()[:-400])
    outcome = cli("diagnose", ".")
    assert outcome.cause == [("1", "all_reduce"), ("2", "barrier")]
    assert "cut short for rank 0" in outcome.notes


def test_an_older_dump_is_not_taken_for_an_absent_rank(cli, tmp_path):
    nccl.write([nccl.job(2, steps=9)[0], nccl.job(2, steps=5)[1]], tmp_path)
    outcome = cli("diagnose", ".")
    assert outcome.status == 3
    assert "older than the others for rank 1" in outcome.notes


def test_groups_that_share_a_name_are_kept_apart(cli, tmp_path):
    ranks = nccl.job(4)
    for rank in ranks:
        rank.join("split", [0, 1] if rank.rank < 2 else [2, 3], "tp")
        rank.call("all_reduce", 8 + rank.rank // 2, group="split")
    ranks[2].call("all_reduce", group="split", state="scheduled")
    for rank in ranks[:2]:
        rank.call("all_reduce", state="scheduled")
    ranks[3].call("all_reduce", state="scheduled")
    nccl.write(ranks, tmp_path)
    outcome = cli("diagnose", ".")
    assert {side["group"] for side in outcome.finding["cause"]} == {"world", "split (tp)"}
    assert "cycle" in outcome.finding["summary"] or "each for the other" in outcome.finding["summary"]


@pytest.mark.parametrize("sign", ["unfinished", "not started", "late", "none"])
def test_when_all_agree_it_names_the_ranks_that_lag(cli, tmp_path, sign):
    ranks = nccl.job(4)
    ranks[2].now += 30 * 10**9 if sign == "late" else 0
    for rank in ranks:
        others = {"unfinished": "completed", "not started": "started"}.get(sign, "scheduled")
        rank.call("all_reduce", state="scheduled" if rank.rank == 2 else others)
    nccl.write(ranks, tmp_path)
    summary = cli("diagnose", ".").finding["summary"]
    assert "control flow is not the cause" in summary
    assert summary.endswith("rank 2 lags") == (sign != "none")


def test_ranks_that_wait_for_a_stalled_group_are_not_the_cause(cli, tmp_path):
    ranks = nccl.job(4)
    for rank in ranks[:2]:
        rank.call("all_reduce", state="scheduled")
    for rank in ranks[2:]:
        rank.join("1", [2, 3])
        rank.call("all_gather", group="1", state="scheduled")
    nccl.write(ranks, tmp_path)
    outcome = cli("diagnose", ".")
    assert outcome.cause == [("2-3", "all_gather")]
    assert "control flow is not the cause" in outcome.finding["summary"]


def test_two_groups_in_opposite_orders_are_control_flow(cli, tmp_path):
    ranks = nccl.job(2)
    for rank, order in zip(ranks, ["01", "10"], strict=True):
        rank.join("1", [0, 1])
        for group in order:
            rank.call("all_reduce", group=group, state="scheduled")
    nccl.write(ranks, tmp_path)
    finding = cli("diagnose", ".").finding
    assert "each for the other" in finding["summary"]
    assert "same order" in finding["hint"]


@pytest.mark.parametrize("ring", [2000, 7])
def test_a_pipeline_stage_that_never_sends(cli, tmp_path, ring):
    ranks = nccl.job(4)
    for rank in ranks[2:]:
        rank.join("pp", [2, 3])
    for _ in range(5):
        ranks[2].transfer("send 0->1", "recv 0<-1", group="pp")
        ranks[3].transfer("recv 1<-0", "send 1->0", group="pp")
    nccl.write(ranks, tmp_path / "dumps", ring=ring)
    assert cli("diagnose", "dumps").status == 0
    ranks[3].transfer("recv 1<-0", group="pp", state="scheduled")
    nccl.write(ranks, tmp_path / "dumps", ring=ring)
    assert cli("diagnose", "dumps").cause == [("3", "recv"), ("2", "absent")]


def test_sizes_that_rightly_differ_are_no_mismatch(cli, tmp_path):
    ranks = nccl.job(2)
    for rank in ranks:
        whole = [[4], [4]] if rank.rank == 0 else [[0]]
        rank.call("all_to_all", 3 + rank.rank)
        rank.call("gather", 4, output_sizes=whole)
        rank.call("scatter", 4, input_sizes=whole)
        rank.call("all_gather", 3 + rank.rank, output_sizes=[[3], [4]])
        rank.call("_broadcast_oop", 3, state="scheduled")
        rank.record("_broadcast_oop", 4, group="0", state="scheduled")
        rank.record("ALLGATHER_coalesced", None, group="0")
    nccl.write(ranks, tmp_path)
    assert cli("diagnose", ".").status == 0


def test_an_unknown_operation_that_never_finished_is_inconclusive(cli, tmp_path):
    ranks = nccl.job(2)
    ranks[0].call("new_window", state="scheduled")
    nccl.write(ranks, tmp_path)
    outcome = cli("diagnose", ".")
    assert outcome.status == 3
    assert "new_window" in outcome.notes


def test_the_record_of_a_real_run(cli, tmp_path):
    def record(op, line):
        call = {"group": 0, "sequence": 1, "op": op, "site": f"loop.cpp:{line}"}
        return {"state": "blocked", "place": call, "events": [call | {"index": 0, "progress": "pending"}]}

    trace = {
        "groups": [{"name": "world", "members": [0, 1], "backend": "gloo"}],
        "ranks": [record("all_reduce", 3), record("barrier", 4)],
    }
    (tmp_path / "run").mkdir()
    (tmp_path / "run/hang.json").write_text(json.dumps({"format": 1, "hangfuzz": "trace", "trace": trace}))
    assert cli("diagnose", "run").cause == [("0", "all_reduce"), ("1", "barrier")]
    shutil.copy(GLOO / "missing_rank/rank_0.json", tmp_path / "run")
    assert "different jobs" in cli("diagnose", "run").errors
