"""The simulator follows NCCL's rules, under the classic process group and under NCCL2."""

import shutil
import sys

import corpus
import pytest
from checkout import ROOT
from rule_sets import INSTALLED, with_rules

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FOLDER = ROOT / "tests/python/nccl_rules"
PROBES = tomllib.loads((FOLDER / "rules.toml").read_text())["probe"]


def param(probe, rules):
    name = "-".join([*probe["args"], *probe.get("env", ()), rules])
    is_first_of_its_rules = probe is next(other for other in PROBES if other["rules"] == probe["rules"])
    is_quick = is_first_of_its_rules and rules == INSTALLED
    return pytest.param(probe, rules, id=name, marks=[pytest.mark.long] * (not is_quick))


@pytest.mark.parametrize(
    ("probe", "rules"),
    [param(probe, rules) for probe in PROBES for rules in sorted({INSTALLED, "classic"}) if rules in probe],
)
def test_a_probe_ends_as_its_rule_says(cli, probe, rules):
    shutil.copytree(FOLDER, cli.folder, dirs_exist_ok=True)
    with_rules(cli.folder / probe["script"], rules)
    cli.environment |= probe.get("env", {})
    ending = cli("run", "-n", probe["ranks"], probe["script"], *probe["args"])
    assert ending.result["verdict"] == probe[rules], ending.out + ending.err
    assert rules in ending.result["rules"] or "nccl-lazy" in probe["args"]


def test_a_case_replays_with_the_variables_that_it_was_found_with(cli):
    shutil.copytree(FOLDER, cli.folder, dirs_exist_ok=True)
    cli.environment["TORCH_NCCL_BLOCKING_WAIT"] = "1"
    case = cli("fuzz", "-n", 2, "--runs", 1, "--jobs", 1, "first_use.py", "collective", "second").finding[
        "case"
    ]
    del cli.environment["TORCH_NCCL_BLOCKING_WAIT"]
    assert cli("replay", case).finding["kind"] == "hang"


@pytest.mark.parametrize("rules", sorted({INSTALLED, "classic"}))
def test_groups_made_by_their_members_alone_are_one_split_under_nccl2(cli, rules):
    with_rules(corpus.case("new_group_own_members_only").write_bug(cli.folder), rules)
    ending = cli("run", "-n", 4, corpus.SCRIPT)
    assert ending.status == {"classic": 1, "nccl2": 0}[rules], ending.out + ending.err
