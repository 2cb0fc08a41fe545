"""Every bug of tests/corpus is found at its line, and every fix is clean."""

import zlib

import corpus
import disguises
import pytest

CASES = corpus.cases()
BUGS = [case for case in CASES if case.has_bug]
# Real ranks finish these, with wrong values.
DIVERGENCES = {"set_order_metric_reduce"}
# By case, and whether it is the bug. Each is an expected failure.
LIMITS_IN_A_LIBRARY = {
    ("rank0_metric_compute", False): "ranks that a library starts with mp.spawn are inconclusive",
    ("rank0_metric_compute", True): "ranks that a library starts with mp.spawn are inconclusive",
    ("packed_documents", True): "a library's plain generator is not cut",
}


def quick_backend(case):
    """The one for each commit. It goes by the name, so that a new case moves no other."""
    return case.backends[zlib.crc32(case.name.encode()) % len(case.backends)]


def param(case, backend, *marks):
    return pytest.param(case, backend, id=f"{case.name}-{backend}", marks=marks)


def on_each_backend(cases):
    return [
        param(case, backend, *[pytest.mark.long] * (backend != quick_backend(case)))
        for case in cases
        for backend in case.backends
    ]


def on_one_backend(cases):
    return [param(case, quick_backend(case)) for case in cases]


def fuzz(cli, case, backend, runs, *options):
    # A second job would import torch again.
    words = ["--runs", runs, "--jobs", 1, "--backend", backend, *case.cluster("fuzz"), *options]
    # Its own SIGTERM handler can hang any job: see test_libraries.py.
    words += ["--no-vary", "signal"] * ("lightning" in case.name)
    # Each hash seed imports the job's libraries again.
    words += ["--no-vary", "hash"] * (runs <= 20 and case.name not in DIVERGENCES)
    return cli("fuzz", *words, corpus.SCRIPT)


@pytest.mark.parametrize(("case", "backend"), on_each_backend(BUGS))
def test_the_bug_is_found_at_its_line(cli, case, backend):
    case.write_bug(cli.folder)
    if case.finds == "run":
        ending = cli("run", "--backend", backend, *case.cluster("run"), corpus.SCRIPT)
    else:
        ending = fuzz(cli, case, backend, case.runs if backend == quick_backend(case) else 40)
    if case.finds == "warn":
        warned = {warning["site"] for warning in ending.result.get("warnings", [])}
        if warned & {f"{corpus.SCRIPT}:{line}" for line in case.blame}:
            return
    assert len(ending.finding["choices"]) <= 2
    assert ending.lines() & case.blame, ending.out
    assert not case.decides or ending.lines(fields=["decided"]) & case.decides, ending.out


def disguised(case, is_bug):
    name = f"{case.name}-{'bug' if is_bug else 'fix'}"
    marks = [pytest.mark.long] * (case.name != "ppo_kl_early_stop")
    if limit := LIMITS_IN_A_LIBRARY.get((case.name, is_bug)):
        yield pytest.param(case, is_bug, False, id=f"{name}-renamed", marks=marks)
        marks = [*marks, pytest.mark.xfail(reason=limit, raises=AssertionError, strict=True)]
    yield pytest.param(case, is_bug, True, id=name, marks=marks)


@pytest.mark.parametrize(
    ("case", "is_bug", "is_installed"),
    [
        each
        for case in CASES
        if case.finds != "warn"
        for is_bug in (False, True)[: 1 + case.has_bug]
        for each in disguised(case, is_bug)
    ],
)
def test_a_disguise_changes_no_verdict(cli, case, is_bug, is_installed):
    script = (case.write_bug if is_bug else case.write_fix)(cli.folder)
    disguises.rename_variables(script)
    if is_installed:
        cli.environment["PYTHONPATH"] = str(disguises.install_as_library(script))
    ending = fuzz(cli, case, quick_backend(case), case.runs + 4 * is_bug)
    assert ending.status == int(is_bug), ending.out + ending.err


# The long search below has them all.
@pytest.mark.parametrize(("case", "backend"), on_one_backend(CASES[::4]))
def test_the_fix_is_clean(cli, case, backend):
    case.write_fix(cli.folder)
    fuzz(cli, case, backend, min(case.runs, 8)).assert_ok()


@pytest.mark.long
@pytest.mark.parametrize(("case", "backend"), on_each_backend(CASES))
def test_the_fix_is_clean_in_a_long_search(cli, case, backend):
    case.write_fix(cli.folder)
    fuzz(cli, case, backend, 100 if backend == case.backends[0] else 20).assert_ok()


@pytest.mark.long
@pytest.mark.parametrize("cut", ["--steps 1", "--short-epochs 1", "--steps 7 --short-epochs 3"])
@pytest.mark.parametrize(("case", "backend"), on_one_backend(CASES))
def test_cutting_a_fix_creates_no_finding(cli, case, backend, cut):
    case.write_fix(cli.folder)
    fuzz(cli, case, backend, 10, *cut.split()).assert_ok()


def fails_on_one_machine(case):
    return (
        "gloo" in case.backends and not case.flags and case.finds != "warn" and case.name not in DIVERGENCES
    )


@pytest.mark.long
@pytest.mark.parametrize("case", list(filter(fails_on_one_machine, BUGS)), ids=lambda case: case.name)
def test_the_bug_fails_on_real_gloo_too(cli, case):
    case.write_bug(cli.folder)
    finding = fuzz(cli, case, "gloo", 40).finding
    assert cli("replay", "--real", "--timeout", 15, finding["case"]).status == 1


@pytest.mark.long
def test_groups_under_one_name_fail_in_every_real_replay_and_their_fix_does_not(cli):
    case = corpus.case("new_group_own_members_only")
    case.write_bug(cli.folder)
    saved = fuzz(cli, case, "gloo", 1).finding["case"]
    assert [cli("replay", "--real", "--timeout", 8, saved).status for _ in range(6)] == [1] * 6
    case.write_fix(cli.folder)
    assert cli("replay", "--real", "--timeout", 15, saved).status == 0
