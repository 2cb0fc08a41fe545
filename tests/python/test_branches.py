"""Tests that can split the ranks are found, turned and named. Those that cannot stay clean."""

import json
from pathlib import Path

import disguises
import pytest

# Each block of the loop's body ends in `meet()`, so that a rank which makes one call more is found out there.
LOOP = """
import math, shutil, numpy, psutil
def hop(part): dist.all_reduce(part)
def meet(): hop(torch.ones(1))
def own(): return torch.rand(()).item()
torch.manual_seed(rank); numpy.random.seed(rank); shared = torch.Generator().manual_seed(5)
for step in range(4):
    torch.ones(1, requires_grad=True).backward()
"""
OFFSET = 2 + LOOP.strip().count("\n") + 1


def write_loop(cli, *blocks):
    """Returns the number of each block's last line."""
    lines, ends = [], []
    for block in blocks:
        lines += block.split("\n")
        ends.append(OFFSET + len(lines))
        lines.append("meet()")
    cli.script(LOOP + "".join(f"    {line}\n" for line in lines))
    return ends


def fuzz(cli, runs, *options):
    return cli("fuzz", "--backend", "gloo", "--jobs", 1, "--runs", runs, *options, "train.py")


def deciding_lines(ending, field="site"):
    findings = ending.result["findings"]
    return {int(found["decided"][0][field].rpartition(":")[2]) for found in findings if "decided" in found}


def turns_in(ending):
    return [point for point in ending.result["coverage"]["points"] if point["kind"] == "branch"]


SPLITTING = {
    "values": [
        "a = own()\nif a > 50: dist.barrier()",
        "b = numpy.random.rand(3)\nif (b > 7).any(): dist.barrier()",
        "c = [x for x in torch.rand(40).tolist() if x > 0.5]\nif not c: dist.barrier()",
        "d = torch.rand(()).sqrt() < 1e-9\nif d: dist.barrier()",
    ],
    "masks": [
        "if (torch.rand(4) > 10).sum() > 0: dist.barrier()",
        "e = torch.rand(4)\nif ((e > 10) | e.gt(20)).nonzero().numel(): hop(torch.ones(2))",
        "if any(numpy.random.RandomState(rank + step).rand(3) > 10): dist.barrier()",
    ],
    "host": [
        "began = time.monotonic()\nown()\nif time.monotonic() - began < 5: dist.barrier()",
        "if psutil.virtual_memory().percent > 99.5: dist.barrier()",
        "if shutil.disk_usage('.').free < 1000: dist.barrier()",
    ],
    "late": [
        "if step > 0 and step % 5000 == 0 and rank == 0: dist.barrier()",
        "if step >= 800 and own() > 60: dist.barrier()",
        "if step % 70 == 69 and step % 110 == 109 and rank == 1: dist.barrier()",
    ],
}


@pytest.mark.parametrize("blocks", SPLITTING.values(), ids=SPLITTING)
def test_each_test_that_can_split_the_ranks_is_found_and_named(cli, blocks):
    lines = write_loop(cli, *blocks)
    ending = fuzz(cli, 14, "--vary", "branch")
    assert deciding_lines(ending) == set(lines), ending.out


def test_tests_that_cannot_split_the_ranks_stay_clean(cli):
    write_loop(
        cli,
        "vote = torch.tensor(float(own() > 50)); dist.all_reduce(vote)\nif vote > 0: dist.barrier()",
        "stop = [own() > 40]; dist.broadcast_object_list(stop)\nif stop[0]: dist.barrier()",
        "sent = torch.rand(()); dist.broadcast(sent, 0)\nif sent > 30: dist.barrier()",
        "if torch.rand((), generator=shared) > 20: dist.barrier()",
        "size = int(own() * 900); top = torch.tensor(size); dist.all_reduce(top, dist.ReduceOp.MAX)\n"
        "padding = 0 if size == top else int(top) - size\ndist.all_reduce(torch.ones(size + padding))",
        "kept = [0] * int(1 + own() * 90); vote = torch.tensor(int(len(kept) == 0)); dist.all_reduce(vote)\n"
        "if vote == 0 and kept: dist.barrier()",
        "place = torch.randperm(2, generator=shared).tolist().index(rank)\n"
        "(dist.send if place == 0 else dist.recv)(torch.ones(1), 1 - rank)",
        "torch.vmap(lambda x: x > 0)(torch.rand(2)), (1 << 2048) != 0, step % 2**64 == 0",
        "if own() < 0: dist.barrier()",
        "accuracy = (torch.rand(64) * 2).floor().mean()\nif accuracy > 1: dist.barrier()",
        "if own() > 10: print('only a message')",
        "if rank == 0: print('a role')",
    )
    ending = fuzz(cli, 24, "--vary", "branch", "--coverage")
    ending.assert_ok()
    assert len(turns_in(ending)) >= 5
    assert "can differ by rank: each was turned" in ending.out


def test_a_clock_reading_that_was_sent_stays_equal(cli):
    write_loop(cli, "now = [time.time()]; dist.broadcast_object_list(now)\nif now[0] > 2e9: dist.barrier()")
    fuzz(cli, 6, "--vary", "time,branch").assert_ok()


def test_a_test_is_turned_on_the_ranks_that_share_its_value(cli):
    pairs = "pair = pair if step else [dist.new_group(g) for g in ([0, 1], [2, 3])][rank // 2]"
    share = "x = torch.rand(()); dist.all_reduce(x, group=pair)"
    blocks = f"{pairs}\n{share}\nif x > 9: dist.barrier(pair)", f"{share}\nif x > 8: dist.barrier()"
    lines = write_loop(cli, *blocks)
    ending = fuzz(cli, 6, "--vary", "branch", "-n", 4)
    assert deciding_lines(ending) == {lines[1]}, ending.out
    assert len(ending.result["findings"]) == 1


def test_a_turned_test_is_explained_replayed_debugged_and_silenced(cli):
    (line,) = write_loop(cli, "score = own()\nif score > 50: dist.barrier()")
    ending = fuzz(cli, 3, "--vary", "branch")
    sides = {side["ranks"]: side for side in ending.finding["decided"]}
    assert (sides["0"]["outcome"], sides["1"]["outcome"]) == (False, True)
    assert sides["1"]["operands"] == "score is 50.001"
    assert ending.out.index(f"train.py:{line}") < ending.out.index("It happens when")

    case = ending.finding["case"]
    debugged = cli("replay", "--pdb", case, typed="p 'at', rank, step, score < 1\nq\n")
    assert "('at', 1, 0, True)" in debugged.out
    assert cli("replay", "--real", "--timeout", 5, case).status == 1
    fuzz(cli, 8, "--no-vary", "value").assert_ok()


def test_a_finding_of_a_plain_run_names_its_test_and_prints_once(cli):
    lines = write_loop(cli, "if rank == 0: print('hello')", "if rank == 1: dist.barrier()")
    ending = cli("run", "--backend", "gloo", "train.py")
    assert deciding_lines(ending) == {lines[1]}
    assert ending.out.count("hello\n") == 1


def test_a_librarys_test_is_shown_with_the_users_line(cli):
    (line,) = write_loop(cli, "if own() > 50: dist.barrier()")
    script = cli.folder / "train.py"
    cli.environment["PYTHONPATH"] = str(disguises.install_as_library(script))
    ending = fuzz(cli, 3, "--vary", "branch")
    assert (deciding_lines(ending), deciding_lines(ending, "library_site")) == ({1}, {line})
    assert f"installed_job.py:{line}" in ending.out


def test_a_saved_turn_does_not_outlive_a_fix_that_shares_the_value(cli):
    test = "\nif score > 50: dist.barrier()"
    write_loop(cli, "score = torch.rand(())" + test)
    case = fuzz(cli, 3, "--vary", "branch").finding["case"]
    write_loop(cli, "score = torch.rand(()) * 0" + test)  # Equal, but not by a call.
    assert cli("replay", case).status == 1
    write_loop(cli, "score = torch.rand(()); hop(score)" + test)
    for ending in cli("replay", case), fuzz(cli, 1):
        ending.assert_ok()
        assert any("no longer applies" in note for note in ending.result["notes"])


def test_a_case_that_reaches_a_goal_still_replays(cli):
    write_loop(cli, "accuracy = 0.3 + rank / 10\nif accuracy > 0.9: break")
    saved = json.loads((Path(__file__).parents[1] / "trace/formats/case-1.json").read_text())
    choice = {"point": "value.goal", "rank": 1, "occurrence": 0, "value": True}
    cli.write("case.json", json.dumps(saved | {"target": "train.py", "choices": [choice]}))
    assert "passes its limit on rank 1" in cli("replay", "case.json").finding["choices"][0]["story"]
