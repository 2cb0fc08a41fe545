"""Every script of cases/ and latent/ is caught with its fault, and clean without it."""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest

CASES, LATENT = Path(__file__).parent / "cases", Path(__file__).parent / "latent"
IN_EVERY_TEST_RUN = {("meter_default_cuda_device", "nccl"), ("set_order_metric_reduce", "gloo")}


def table():
    with (CASES / "cases.tsv").open() as rows:
        return list(csv.DictReader(rows, delimiter="\t"))


def cases(keep=lambda case: True, quick=()):
    return [
        pytest.param(
            case,
            backend,
            id=f"{case['name']}-{backend}",
            marks=[] if (case["name"], backend) in quick else pytest.mark.long,
        )
        for case in filter(keep, table())
        for backend in case["backends"].split(",")
    ]


def copy(case, cli, fixed):
    shutil.copy(CASES / f"{case['name']}.py", cli.folder / "train.py")
    if fixed and case["finds"] != "none":
        subprocess.run(
            ["patch", "--quiet", "train.py", CASES / f"{case['name']}.diff"], cwd=cli.folder, check=True
        )


@pytest.mark.parametrize(("case", "backend"), cases(lambda case: case["finds"] != "none", IN_EVERY_TEST_RUN))
def test_the_fault_is_found_at_its_line(cli, case, backend):
    copy(case, cli, fixed=False)
    budget = 12 if (case["name"], backend) in IN_EVERY_TEST_RUN else 40
    command = ["run"] if case["finds"] == "run" else ["fuzz", "--runs", budget]
    ending = cli(*command, "-n", case["ranks"], "--backend", backend, "train.py")
    assert len(ending.finding["choices"]) <= 2
    assert ending.lines() & set(map(int, case["blame"].split(",")))


@pytest.mark.parametrize(("case", "backend"), cases())
def test_the_fix_is_clean(cli, case, backend):
    copy(case, cli, fixed=True)
    cli("fuzz", "--runs", 300, "-n", case["ranks"], "--backend", backend, "train.py").assert_ok()


@pytest.mark.long
@pytest.mark.parametrize("cut", ["--steps 1", "--short-epochs 1", "--steps 7 --short-epochs 3"])
@pytest.mark.parametrize("case", table(), ids=lambda case: case["name"])
def test_cutting_a_fix_creates_no_finding(cli, case, cut):
    copy(case, cli, fixed=True)
    cli("fuzz", *cut.split(), "--runs", 10, "-n", case["ranks"], "train.py").assert_ok()


def hangs_under_gloo(case):
    # That one is a divergence, with which real ranks finish.
    return case["finds"] != "none" and case["name"] != "set_order_metric_reduce"


@pytest.mark.long
@pytest.mark.parametrize(
    "case",
    [case for case in table() if hangs_under_gloo(case) and "gloo" in case["backends"]],
    ids=lambda c: c["name"],
)
def test_the_fault_fails_on_real_gloo_too(cli, case):
    copy(case, cli, fixed=False)
    finding = cli("fuzz", "--runs", 20, "-n", case["ranks"], "--backend", "gloo", "train.py").finding
    assert cli("replay", "--real", "--timeout", 15, finding["case"]).status == 1


@pytest.mark.long
def test_groups_under_one_name_fail_in_every_real_replay_and_their_fix_does_not(cli):
    (case,) = (case for case in table() if case["name"] == "new_group_own_members_only")
    copy(case, cli, fixed=False)
    saved = cli("fuzz", "--runs", 1, "-n", case["ranks"], "--backend", "gloo", "train.py").finding["case"]
    assert [cli("replay", "--real", "--timeout", 8, saved).status for _ in range(6)] == [1] * 6
    copy(case, cli, fixed=True)
    assert cli("replay", "--real", "--timeout", 15, saved).status == 0


@pytest.mark.long
@pytest.mark.parametrize(
    "script",
    [path for path in sorted(LATENT.glob("*.py")) if "# blame" in path.read_text()],
    ids=lambda p: p.stem,
)
def test_a_latent_fault_is_found_and_its_fix_is_clean(cli, script):
    blamed = {number for number, line in enumerate(script.read_text().splitlines(), 1) if "# blame" in line}
    ending = cli("fuzz", "--runs", 40, script)
    assert ending.finding["choices"] and ending.lines(script.name) & blamed
    cli("fuzz", "--runs", 40, script, "--fixed").assert_ok()
