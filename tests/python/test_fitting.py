"""--short-loops, --short-batches, and the fitting that chooses the options."""

import re

import pytest

# Lines 3 to 8 of a script.
MODEL = """\
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def train(*turn):
    model(torch.ones(1) * rank).sum().backward()
def show(*values):
    rank == 0 and print("=", *values)
"""


def shown(ending):
    return re.findall(r"^= (.*)", ending.out, re.MULTILINE)


def test_a_loop_that_runs_the_model_keeps_its_first_turns_and_its_last(cli):
    cli.script(
        MODEL
        + """
class Deep(torch.nn.Module):
    def forward(self): return [model.module(torch.ones(1)) is None or layer for layer in range(5)]
show(Deep()(), [number for number in range(5)])
show([batch for batch in range(200) if model.module(torch.ones(1)) is not None])
for step in range(10**9):
    for part in range(20):
        model.require_backward_grad_sync = part == 19
        train()
        step == 0 and show("part", part)
    optimizer.step()
    show("step", step)
for turn in range(1000):
    train()
    if turn % 4 == 3:
        optimizer.step()
        show("turn", turn)
"""
    )
    ending = cli("run", "--short-loops", 3, "train.py")
    ending.assert_ok()
    assert shown(ending) == [
        "[0, 1, 2, 3, 4] [0, 1, 2, 3, 4]",
        "[0, 1, 199]",
        *(f"part {part}" for part in (0, 1, 19)),
        *(f"step {step}" for step in (0, 1, 10**9 - 1)),
        *(f"turn {turn}" for turn in (3, 7, 999)),
    ]
    assert len(ending.result["cut"]) == 4


def test_loops_of_unequal_lengths_still_hang(cli):
    cli.script(MODEL + "for step in range(10**9 + rank):\n    train(); optimizer.step()\n")
    assert 6 in cli("run", "--short-loops", 3, "train.py").lines()
    cli.script(
        MODEL + "for batch in range(9 + rank):\n    dist.all_reduce(model.module(torch.ones(1)).data)\n"
    )
    ending = cli("run", "--short-loops", 3, "train.py")
    assert 10 in ending.lines() and not ending.result.get("cut")


def test_a_turn_that_a_test_picks_out_is_kept(cli):
    cli.script(
        MODEL + "for batch in range(200):\n    model.module(torch.ones(1))\n"
        "    batch == 100 and rank and dist.barrier()\n"
    )
    assert 11 in cli("run", "--short-loops", 3, "train.py").lines()


def test_a_loop_that_pairs_with_another_ranks_other_loop_is_left_whole(cli):
    cli.script(
        MODEL
        + """
for step in range(9) if rank else ():
    train(); optimizer.step()
while rank == 0 and (step := globals().get("step", 0) + 1) <= 9:
    train(); optimizer.step()
"""
    )
    cli("run", "--short-loops", 3, "train.py").assert_ok()


def test_a_finding_that_whole_inner_loops_do_not_show_is_none(cli):
    cli.script(
        MODEL
        + """
count = sum(1 for batch in range(9) if model.module(torch.ones(1)) is not None)
if rank == 0 or count == 9: dist.barrier()
"""
    )
    ending = cli("run", "--short-loops", 3, "train.py")
    assert ending.status == 3 and "fails only with --short-loops" in ending.out


def test_only_large_samples_are_repeated(cli):
    cli.script(
        MODEL
        + """
for width in (1, 1 << 14):
    samples = [torch.full([width], float(number)) for number in range(5)]
    show(next(iter(torch.utils.data.DataLoader(samples, batch_size=5)))[:, 0].tolist())
next(iter(torch.utils.data.DataLoader([torch.eye(2).to_sparse()] * 5, batch_size=5, collate_fn=list)))
train()
"""
    )
    ending = cli("run", "--short-batches", 2, "train.py")
    assert shown(ending) == ["[0.0, 1.0, 2.0, 3.0, 4.0]", "[0.0, 1.0, 0.0, 1.0, 0.0]"]
    ending.assert_ok()
    assert "--short-batches loaded 2" in ending.out


LARGE = """
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1 << 15, 1 << 15))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(600_000):
    model(torch.ones(1 << 15) * rank).sum().backward()
    optimizer.step()
    if step and step % 5000 == 0 and rank == 0:
        dist.barrier()
"""


def test_a_large_and_long_job_is_fitted_and_its_late_hang_is_found_and_replayed(cli):
    cli.script(LARGE)
    ending = cli("fuzz", "--runs", 4, "--vary", "branch", "--short-batches", 8, "train.py")
    assert 9 in ending.lines()
    assert "as by --short-epochs 3 --short-loops 3 --shrink-model" in ending.result["cut"][0]
    assert "train.py: the job is too large; starting again with --short-epochs 3" in ending.err
    assert cli("replay", ending.finding["case"]).finding["key"] == ending.finding["key"]


# Each step is counted as a second of work, and takes none.
COSTLY = """
class Scaled(torch.nn.Linear):
    def forward(self, x): return self.weight.sum() * rank
model = torch.nn.parallel.DistributedDataParallel(Scaled(1, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batch, step = torch.ones(1).expand(5 * 10**7), 0
while step < int(sys.argv[1]):
    for _ in torch.utils.data.DataLoader([batch], batch_size=None):
        model(None).backward()
    optimizer.step()
    step += 1
"""


@pytest.mark.long
def test_a_job_that_fits_is_left_whole_and_a_while_loop_is_cut_by_steps(cli):
    cli.script(COSTLY)
    assert "parameters" not in cli("fuzz", "--runs", 1, "train.py", 4).result
    assert "parameters" not in cli("fuzz", "--runs", 1, "--whole", "train.py", 20).result
    ending = cli("fuzz", "--runs", 1, "train.py", 10**9)
    ending.assert_ok()
    assert "steps" in ending.result["parameters"]


def test_run_says_that_a_job_will_not_end_soon(cli):
    cli.script(COSTLY)
    ending = cli("run", "train.py", 20)
    ending.assert_ok()
    assert ending.err.count("will not end soon") == 1
