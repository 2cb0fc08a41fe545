"""The scripts' half of `make gpu-check`, on real Gloo. That is no evidence about NCCL."""

import os
import re
import subprocess
import sys

import check_scripts
import pytest
from checkout import ROOT

SCRIPT = """\
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
if os.environ.get("REAL_SLEEPS") and "HANGFUZZ_REAL_JOB" in os.environ:
    time.sleep(600)
if sys.argv[1:] == ["both-receive"]:
    dist.recv(torch.ones(1), 1 - dist.get_rank())
dist.barrier()
"""


@pytest.fixture
def check(tmp_path):
    def run(rows, *words):
        (tmp_path / "rules").mkdir()
        (tmp_path / "rules/job.py").write_text(SCRIPT)
        table = tmp_path / "rules/rules.toml"
        table.write_text("".join(f'[[probe]]\nscript = "job.py"\nranks = 2\n{row}\n' for row in rows))
        options = ["--table", table, "--backend", "gloo", "--out", tmp_path, "--stuck-after", "8"]
        return subprocess.run(
            [sys.executable, check_scripts.__file__, *options, *words],
            env=os.environ | {"PYTHONPATH": f"{ROOT}/python:{ROOT}/tests/support"},
            capture_output=True,
            text=True,
        )

    return run


def expecting(verdict, rules, more=""):
    return f'classic = "{verdict}"\nnccl2 = "{verdict}"\nrules = {rules}\n{more}'


@pytest.mark.long
def test_it_shows_predicted_beside_observed_and_names_the_rules_that_differ(check):
    rows = [expecting("crash", [1]), expecting("hang", [2, 3, 4], 'args = ["both-receive"]'), "rules = [5]"]
    done = check(rows, "job")
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search(
        r"both-receive +2,3,4 +2 +hang +hang +hang +agrees\n.* crash +ok +ok +DIFFERS", done.stdout
    )
    assert "differ: 1 of 2 checks; rules [1]" in done.stdout


def test_what_runs_out_of_time_is_unsettled(check):
    done = check([expecting("ok", [1], 'env = {REAL_SLEEPS = "1"}')] * 2, "--budget=15", "--jobs=1", "job")
    assert done.returncode == 3, done.stdout + done.stderr
    assert re.search(r"no answer +unsettled(.|\n)*not run +unsettled", done.stdout)


@pytest.mark.long
def test_a_case_of_the_corpus_is_found_and_replayed(check):
    done = check(["rules = []"], "latent_nan_loss")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"latent_nan_loss +2 +mismatch +\w+ +agrees", done.stdout)


def test_a_rule_that_is_not_yet_covered_comes_before_a_second_look_at_another():
    rules = {"again": {1}, "wide": {1, 2}, "new": {3}}
    checks = [check_scripts.Check(name, 2, print, frozenset(own), "ok") for name, own in rules.items()]
    assert [check.name for check in check_scripts.most_rules_first(checks)] == ["wide", "new", "again"]
