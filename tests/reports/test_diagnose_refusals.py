"""What `diagnose` and `report` refuse, and how."""

import json
import pickle
import shutil
from pathlib import Path

import nccl_dumps as nccl
import pytest

GLOO = Path(__file__).parent / "gloo_2_14"


def refusal(outcome):
    assert outcome.status == 2, outcome.text + outcome.errors
    return outcome.errors


def dump_with(**changes):
    return pickle.dumps(nccl.job(2)[0].dump() | changes)


NOT_DUMPS = {
    "it is empty": b"",
    "neither a pickle nor": b"PK\x03\x04",
    "no Flight Recorder": b'{"learning_rate": 3}',
    "not valid JSON": b'{"version": nonsense, "entries": []}',
    "nested deeper than the limit": b'{"a":' + b"[" * 100_000,
    "nested deeper than the limit of 64": b"\x80\x02" + b"](" * 100_000,
    "damaged pickle": b"\x80\x02}r\xff\xff\xff\x7f.",
    "upgrade": dump_with(version="3.0"),
    "no usable 'collective_seq_id'": dump_with(entries=[{"profiling_name": "nccl:barrier"}]),
    "not a list of ranks": dump_with(pg_config={"0": {"desc": "default_pg", "ranks": "[0, 99999999]"}}),
    "too many times": dump_with(entries=[nccl.job(1)[0].entries[0] | {"input_sizes": [[1] * 9000] * 9000}]),
    "format 2": b'{"format": 2, "hangfuzz": "trace", "trace": {}}',
}


@pytest.mark.parametrize("cause", NOT_DUMPS)
def test_a_file_that_is_no_usable_dump(cli, tmp_path, cause):
    (tmp_path / "rank_0").write_bytes(NOT_DUMPS[cause])
    errors = refusal(cli("diagnose", "rank_0"))
    assert "'rank_0'" in errors
    assert cause in errors


def test_a_pickle_is_never_run(cli, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    (tmp_path / "rank_0").write_bytes(dump_with(extra=Touch()))
    assert "more than plain data" in refusal(cli("diagnose", "rank_0"))
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("command", ["diagnose", "report"])
def test_a_file_that_is_too_large_or_not_there(cli, tmp_path, command):
    with (tmp_path / "rank_0").open("wb") as sparse:
        sparse.truncate(300 << 20)
    assert "'rank_0' is larger than the limit of 256 MiB" in refusal(cli(command, "rank_0"))
    assert "'nowhere'" in refusal(cli(command, "nowhere"))


def test_a_folder_without_dumps(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("x")
    assert "no Flight Recorder dump" in refusal(cli("diagnose", "."))


def test_a_newer_dump_is_refused_in_a_folder_too(cli, tmp_path):
    nccl.write(nccl.job(2), tmp_path)[1].write_bytes(dump_with(version="3.0"))
    assert "comm_lib_trace_rank_1" in refusal(cli("diagnose", "."))


def test_a_name_without_a_rank(cli, tmp_path):
    (tmp_path / "dump").write_bytes(dump_with())
    assert "name must end in it" in refusal(cli("diagnose", "dump"))


def test_jobs_of_different_sizes(cli, tmp_path):
    nccl.write([nccl.job(2)[0], nccl.job(4)[1]], tmp_path)
    assert "different jobs: one has 2 ranks and the other 4" in refusal(cli("diagnose", "."))


def test_jobs_at_different_times(cli, tmp_path):
    nccl.write([nccl.job(2)[0], nccl.job(2, start_ns=nccl.START_NS + 3600 * 10**9)[1]], tmp_path)
    assert "ends 3600 s before" in refusal(cli("diagnose", "."))
    assert cli("diagnose", "--ignore-clocks", ".").status == 0


def test_real_jobs_mixed_up(cli, tmp_path):
    assert "different jobs" in refusal(cli("diagnose", GLOO))
    shutil.copytree(GLOO / "missing_rank", tmp_path / "mixed")
    shutil.copy(GLOO / "extra_all_reduce/rank_1.json", tmp_path / "mixed")
    assert "different jobs" in refusal(cli("diagnose", "mixed"))


def test_each_command_names_the_one_that_reads_the_file(cli, tmp_path):
    case = cli("fuzz", "rank0-eval-ddp", "--runs", "1").finding["case"]
    (tmp_path / "result.json").rename(tmp_path / "saved.json")
    assert "hangfuzz report" in refusal(cli("diagnose", "saved.json"))
    assert "hangfuzz replay" in refusal(cli("report", case))
    assert "hangfuzz diagnose" in refusal(cli("report", GLOO / "missing_rank/rank_0.json"))


def test_a_newer_or_damaged_result(cli, tmp_path):
    result = cli("run", "rank0-eval-ddp").result
    (tmp_path / "newer.json").write_text(json.dumps(result | {"format": 2}))
    assert "'newer.json' as a result: it has format 2" in refusal(cli("report", "newer.json"))
    result["drawing"]["timelines"][0][0]["calls"] = []
    (tmp_path / "damaged.json").write_text(json.dumps(result))
    assert "out of range" in refusal(cli("report", "damaged.json"))


def test_one_file_that_cannot_be_written_loses_no_other(cli, tmp_path):
    outcome = cli("run", "rank0-eval-ddp", "--junit", "/dev/full", "--html", "page.html")
    assert "/dev/full" in refusal(outcome)
    assert "error[mismatch]" in outcome.text
    assert (tmp_path / "page.html").exists()
