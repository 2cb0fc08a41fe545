"""A search ends a run that has rejoined the plain one, unless the fault has left a trace behind."""

import pytest

JOB = """
    from pathlib import Path
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    torch.manual_seed(rank)
    class State: skipped = 0; last = 0.0
    state = State()
    for step in range(30):
        loss = model(torch.randn(2)).sum()
        loss.nan_to_num().backward()
        [parameter.grad.nan_to_num_(0, 0, 0) for parameter in model.parameters()]
        optimizer.step(); optimizer.zero_grad()
        {in_each_step}
    if {at_the_end}:
        dist.barrier()
    """


def fuzz(cli, *options, in_each_step="pass", at_the_end="False"):
    cli.script(JOB.format(in_each_step=in_each_step, at_the_end=at_the_end))
    return cli("fuzz", "--backend", "gloo", "--vary", "nan", *options, "train.py")


def test_a_fault_that_passes_ends_its_run_and_the_result_says_so(cli):
    early, whole = fuzz(cli, "--runs", 2), fuzz(cli, "--runs", 2, "--no-rejoin")
    assert early.result["rejoined"] == 1 and "1 run ended early" in early.out
    assert "rejoined" not in whole.result and early.result["calls"] < whole.result["calls"] * 2 / 3


@pytest.mark.parametrize(
    ("in_each_step", "at_the_end"),
    [
        ("state.skipped += bool(loss.isnan())", "state.skipped"),
        ("loss.isnan() and Path(f'bad{rank}').touch()", "Path(f'bad{rank}').exists()"),
        ("state.last += loss.item()\n        if state.last != state.last: pass", "state.last != state.last"),
    ],
    ids=["a counter", "a file", "a branch"],
)
def test_a_fault_that_leaves_a_trace_is_followed_to_the_end(cli, in_each_step, at_the_end):
    finding = fuzz(cli, "--runs", 2, in_each_step=in_each_step, at_the_end=at_the_end).finding
    assert [choice["occurrence"] for choice in finding["choices"]] == [0]


def test_a_run_waits_for_a_choice_that_another_rank_has_passed_long_ago(cli):
    save = """if step == 15 or (step, rank) == (1, 0):
            try: Path(f"saved{rank}").write_text("x")
            except OSError: continue
        if step == 15: dist.barrier()"""
    cli.script(JOB.format(in_each_step=save, at_the_end="False"))
    finding = cli("fuzz", "--backend", "gloo", "--vary", "io", "--runs", 2, "train.py").finding
    assert (finding["choices"][0]["rank"], finding["choices"][0]["occurrence"]) == (1, 0)


def test_time_that_is_left_goes_to_whole_runs_and_then_the_search_stops(cli):
    only_after_the_first_step = "state.last += 0.0 if step else loss.item()"
    job = {"in_each_step": only_after_the_first_step, "at_the_end": "state.last != state.last"}
    fuzz(cli, "--runs", 2, **job).assert_ok()
    ending = fuzz(cli, "--jobs", 1, **job)
    assert ending.finding["choices"][0]["occurrence"] == 0
    assert ending.result["runs"] == 41 and "stopped early" in ending.out


def test_a_worker_that_is_given_the_plain_run_makes_the_same_runs(cli):
    one, two = (fuzz(cli, "--runs", 14, "--jobs", jobs).result for jobs in (1, 2))
    assert one["rejoined"] > 2
    assert [one[field] == two[field] for field in ("trace_hash", "rejoined", "coverage")] == [True] * 3
