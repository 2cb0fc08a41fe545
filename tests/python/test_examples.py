"""The scripts that `make demo-python` searches."""

import shutil

from checkout import ROOT

EXAMPLES = ROOT / "examples/pytorch"


def test_the_bug_needs_the_search_and_the_report_leads_with_its_line(cli) -> None:
    shutil.copy(EXAMPLES / "train.py", cli.folder)
    line = (EXAMPLES / "train.py").read_text().splitlines().index("    if val_loss < best:") + 1
    ending = cli("fuzz", "--runs", 8, "train.py")
    assert ending.finding["first_run"] > 1
    assert ending.lines(fields=["decided"]) == {line}
    assert ending.out.partition("--> ")[2].startswith(f"train.py:{line}\n")


def test_the_fix_is_clean(cli) -> None:
    shutil.copy(EXAMPLES / "train_fixed.py", cli.folder)
    cli("fuzz", "--runs", 8, "train_fixed.py").assert_ok()
