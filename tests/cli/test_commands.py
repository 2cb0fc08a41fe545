"""The command line, driven as a user would: exit statuses, messages and files."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from checkout import BIN


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hangfuzz(*words, program="hangfuzz"):
    return subprocess.run([BIN / program, *words], capture_output=True, text=True, timeout=300)


def result_of(command, *words):
    done = hangfuzz(command, "--json", "result.json", *words)
    return done.returncode, json.loads(Path("result.json").read_text())


def test_list_puts_each_name_first():
    names = [line.split()[0] for line in hangfuzz("list").stdout.splitlines()]
    assert {"all-reduce-loop", "rank0-eval-ddp", "rank0-eval-ddp-fixed"} <= set(names)


def test_run_takes_parameters_and_counts_every_ranks_calls():
    status, result = result_of(
        "run", "--nproc-per-node", "4", "--nnodes", "2", "--set", "steps=7", "all-reduce-loop"
    )
    assert (status, result["verdict"], result["runs"], result["calls"]) == (0, "ok", 1, 56)


def test_a_seed_gives_one_hash_in_every_process_and_replay_the_same_finding():
    status, result = result_of("fuzz", "--seed", "5", "--runs", "400", "amp-skipped-step")
    _, again = result_of("fuzz", "--seed", "5", "--runs", "400", "--jobs", "2", "amp-skipped-step")
    assert status == 1
    assert again == result
    for finding in result["findings"]:
        status, replayed = result_of("replay", finding["case"])
        assert status == 1
        assert replayed["findings"] == [{**finding, "first_run": 1}]


@pytest.mark.parametrize("ranks", [1024, pytest.param(131_072, marks=pytest.mark.long)])
def test_many_ranks_are_reported_in_one_screen(ranks):
    done = hangfuzz("run", "-n", str(ranks), "rank0-eval-ddp")
    assert done.returncode == 1
    assert f"ranks 1-{ranks - 1}" in done.stdout
    assert "some ranks may run on" in " ".join(done.stdout.split())
    assert len(done.stdout.splitlines()) < 40


def test_suite_fails_on_a_verdict_that_was_not_expected():
    assert hangfuzz("suite", "amp-skipped-step", "amp-skipped-step-fixed").returncode == 0
    assert hangfuzz("suite", "--no-vary", "amp", "amp-skipped-step").returncode == 1


@pytest.mark.parametrize("settings", ["runs = 1", "runs = 1\nscripts = []"])
def test_a_project_that_lists_no_script_does_not_pass_on_the_catalogue(settings):
    Path("pyproject.toml").write_text("[tool.hangfuzz]\n" + settings)
    done = hangfuzz("suite", "--runs", "1")
    assert done.returncode == 2
    assert "lists no script" in done.stderr


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [(["--json", "-"], "/dev/stdout"), (["--json", "a", "--html", "./a"], "two outputs")],
)
def test_outputs_that_would_be_lost_are_refused(outputs, cause):
    done = hangfuzz("run", *outputs, "rank0-eval-ddp")
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_users_program_has_the_same_commands_for_its_own_loops():
    assert hangfuzz("run", "early-stopping", program="own-loop").returncode == 0
    done = hangfuzz("fuzz", "early-stopping", program="own-loop")
    assert done.returncode == 1
    assert "own-loop replay .hangfuzz/cases/" in done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run rank0-evl-ddp", "did you mean 'rank0-eval-ddp'"),
        ("fuz x", "did you mean 'fuzz'"),
        ("fuzz --rnus 5 all-reduce-loop", "did you mean '--runs'"),
        ("run", "needs a TARGET"),
        ("run -n 0 all-reduce-loop", "from 1 to"),
        ("run -n 99999999999 all-reduce-loop", "from 1 to"),
        ("run -n 2,3 all-reduce-loop", "one rank count"),
        ("run -n 3 --nnodes 2 all-reduce-loop", "evenly"),
        ("run --backend mpi all-reduce-loop", "nccl or gloo"),
        ("run --set step=1 all-reduce-loop", "did you mean 'steps'"),
        ("run --set steps=many all-reduce-loop", "whole number"),
        ("fuzz --runs -1 all-reduce-loop", "--runs takes"),
        ("fuzz --time nan all-reduce-loop", "--time takes"),
        ("fuzz --vary apm all-reduce-loop", "did you mean 'amp'"),
        ("fuzz --shard 3/2 all-reduce-loop", "--shard takes"),
        ("replay missing.json", "'missing.json': No such file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(words, cause):
    done = hangfuzz(*words.split())
    assert done.returncode == 2
    assert cause in done.stderr


def test_an_interrupt_keeps_the_findings():
    command = [BIN / "hangfuzz", "fuzz", "--time", "200", "--json", "result.json", "amp-skipped-step"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as campaign:
        while campaign.poll() is None and not list(Path(".hangfuzz/cases").glob("*.json")):
            time.sleep(0.02)
        os.killpg(campaign.pid, signal.SIGINT)
    assert campaign.returncode == 1
    assert Path(json.loads(Path("result.json").read_text())["findings"][0]["case"]).exists()


def test_a_closed_pipe_loses_no_file():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([BIN / "hangfuzz", "run", "--json", "result.json", "rank0-eval-ddp"], stdout=writer)
    os.close(writer)
    assert done.returncode == 1
    assert json.loads(Path("result.json").read_text())["verdict"] == "mismatch"
