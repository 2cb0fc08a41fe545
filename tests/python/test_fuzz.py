"""`hangfuzz fuzz` on scripts, and what is done with its findings."""

import datetime
import pickle
import re
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

import hangfuzz
from hangfuzz._variations.deadlines import Reading


def stories(ending):
    return [choice["story"] for found in ending.result["findings"] for choice in found["choices"]]


def key_of(finding):
    return next(note for note in finding["notes"] if "accept" in note).split('"')[1]


def test_a_finding_is_replayed_debugged_and_accepted(cli):
    body = """
        import hangfuzz
        for step in range(3):
            if hangfuzz.vary("wants_checkpoint", False):
                dist.barrier()
            dist.all_reduce(torch.ones(1))
        """
    cli.script(body)
    cli.write("pyproject.toml", "[tool.hangfuzz]\nruns = 2\nvary = ['user']\nscripts = ['train.py']")
    finding = cli("fuzz", "train.py").finding
    assert [(choice["point"], choice["rank"]) for choice in finding["choices"]] == [("wants_checkpoint", 1)]

    debugged = cli(
        "replay", "--pdb", finding["case"], typed="p f'rank {rank} at step {step}'\nwhere\ncontinue\n"
    )
    assert debugged.finding["cause"] == finding["cause"]
    assert "'rank 1 at step 0'" in debugged.out and "train.py(5)" in debugged.out

    for spelling in ("./train.py", cli.folder / "train.py"):
        assert cli("fuzz", "--runs", 1, spelling).finding["case"] == finding["case"]

    key = key_of(finding)
    assert key == "mismatch-fde5f7e8"  # Users commit it, so no release may change it.
    cli.script("        unrelated = 1" + body)
    with (cli.folder / "pyproject.toml").open("a") as project:
        project.write(f"\naccept = ['{key}']")
    accepted = cli("suite")
    assert accepted.status == 0
    assert any(key in note for note in accepted.result["results"][0]["notes"])


def test_with_no_deciding_test_the_debugger_stops_at_a_barrier_that_follows_calls_on_a_gpu(cli):
    cli.write(
        "train.py",
        """
        import torch, torch.distributed as dist, hangfuzz
        dist.init_process_group("nccl")
        torch.cuda.set_device(dist.get_rank())
        for step in range(2):
            dist.all_reduce(torch.ones(1, device="cuda"))
            for _ in range(hangfuzz.vary("wants_checkpoint", False)):
                dist.barrier()
        """,
    )
    finding = cli("fuzz", "--runs", 2, "--vary", "user", "train.py").finding
    assert "train.py(7)" in cli("replay", "--pdb", finding["case"], typed="continue\n").out


def test_accepting_one_divergence_leaves_another(cli):
    cli.script("""
        import hangfuzz
        first, second = (torch.optim.SGD([torch.zeros(1)]) for _ in range(2))
        torch.nn.Linear(1, 1)(torch.ones(1))
        first.step()
        second.step()
        for name, optimizer in (("first", first), ("second", second)):
            optimizer.param_groups[0]["params"][0] += hangfuzz.vary(name, False)
        """)
    findings = cli("fuzz", "--backend", "gloo", "--runs", 5, "--vary", "user", "train.py").result["findings"]
    assert [finding["kind"] for finding in findings] == ["divergence"] * 2
    assert key_of(findings[0]) != key_of(findings[1])


def test_a_misspelt_setting_is_named(cli):
    cli.script("")
    cli.write("pyproject.toml", "[tool.hangfuzz]\nstep_tiem = 2")
    ending = cli("fuzz", "train.py")
    assert ending.status == 2
    assert "pyproject.toml:2" in ending.err and "step-time" in ending.err


def test_each_kind_of_variation_reaches_the_script(cli):
    """Each `if` below is true on one rank only after its own kind of variation."""
    cli.script(
        """
torch.manual_seed(0)
model = torch.nn.Linear(2, 1)
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(torch.arange(4.0).view(2, 2) + rank)
began, scaler, batches = time.time(), torch.amp.GradScaler("cpu"), 0
for batch in torch.utils.data.DataLoader(Stream(), batch_size=2):
    batches += 1
    try:
        loss = model(batch).sum()
    except torch.OutOfMemoryError:
        dist.barrier(); break
    if loss.isnan(): dist.barrier(); sys.exit()
    scaler.scale(loss).backward()
    if model.bias.grad.isinf(): dist.barrier(); sys.exit()
    if time.time() - began > 7200: dist.barrier(); sys.exit()
    if batch[0].equal(batch[1]): dist.barrier(); sys.exit()
if not batches: dist.barrier(); sys.exit()
dist.all_reduce(torch.ones(1))
"""
    )
    ending = cli(
        "fuzz", "--backend", "gloo", "--runs", 9, "--vary", "oom,nan,amp,time,routing,stream", "train.py"
    )
    points = {choice["point"] for found in ending.result["findings"] for choice in found["choices"]}
    assert points == {
        "forward.oom",
        "loss.nan",
        "amp.overflow",
        "time.deadline",
        "batch.uniform",
        "stream.end:Stream",
    }
    assert "rank 1's gradients overflow at step 0" in stories(ending)


def test_seeds_sizes_and_unreadable_samples_are_varied(cli):
    cli.script("""
        import random
        from torch.utils.data import DataLoader, TensorDataset
        dataset = TensorDataset(torch.arange(8))
        if len(dataset) % 2 and rank: dist.barrier(); sys.exit()
        try:
            next(iter(DataLoader(dataset)))
        except OSError:
            dist.barrier()
        if random.random() > 0.5: dist.barrier(); sys.exit()  # On neither rank, in the plain run.
        dist.all_reduce(torch.ones(1))
        """)
    ending = cli("fuzz", "--backend", "gloo", "--runs", 10, "--vary", "data,sample,random", "train.py")
    points = {choice["point"] for found in ending.result["findings"] for choice in found["choices"]}
    assert points == {"data.size:TensorDataset[8]", "sample.unreadable", "random.seed"}


def test_a_slow_rank_moves_a_condition_on_the_clock(cli):
    cli.script("""
        own = [dist.new_group([member]) for member in range(2)][rank]
        began = time.time()
        dist.barrier(own)
        if time.time() - began > 5:
            dist.barrier()
        """)
    finding = cli("fuzz", "--backend", "gloo", "--runs", 6, "--vary", "slow", "train.py").finding
    assert [choice["point"] for choice in finding["choices"]] == ["rank.slow"]


def test_a_race_that_a_late_rank_brings_out_is_told_at_its_line(cli):
    cli.script("""
        if not os.path.exists("cache"):
            if rank == 0:
                open("cache", "w").close()
            dist.barrier()
        """)
    finding = cli("fuzz", "--backend", "gloo", "--runs", 6, "train.py").finding
    assert [(choice["point"], choice["site"]) for choice in finding["choices"]] == [
        ("schedule.pause", "train.py:3")
    ]


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["--shrink-model"]])
def test_ranks_race_on_loading_a_checkpoint(cli, options):
    cli.script("torch.save(rank, f'{rank}.pt'); torch.load(f'{rank}.pt')")
    ending = cli("fuzz", "--backend", "gloo", "--runs", 1, *options, "train.py")
    assert "schedule.pause" in {point["point"] for point in ending.result["coverage"]["points"]}


def test_what_cannot_differ_between_ranks_is_not_varied_apart(cli):
    cli.script(
        """
torch.manual_seed(0)
model = torch.nn.Linear(2, 1)
class Replicated(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(torch.arange(4.0).view(2, 2))
class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            yield rank
for batch, _ in zip(torch.utils.data.DataLoader(Replicated()), torch.utils.data.DataLoader(Endless())):
    if model(batch).isfinite():
        dist.barrier()
    with torch.no_grad():
        if model(batch).abs() < 3:
            dist.barrier()
model(torch.ones(2)).backward()
began = time.time()
if time.time() - began < 60:
    dist.barrier()
"""
    )
    ending = cli(
        "fuzz", "--backend", "gloo", "--runs", 18, "--vary", "nan,value,eval,stream,time", "train.py"
    )
    ending.assert_ok()
    points = ending.result["coverage"]["points"]
    assert {point["point"] for point in points if point["varied"] and point["kind"] != "branch"} == {
        "loss.nan",
        "loss.spike",
        "eval.worse",
        "stream.end:Replicated",
        "time.step",
        "time.deadline",
    }


@pytest.mark.parametrize("averages", [False, True])
def test_a_spike_outlasts_a_normalisation_but_not_a_reduction(cli, averages):
    cli.script(
        f"""
class Between(torch.nn.Module):
    def forward(self, hidden):
        if {averages}:
            dist.all_reduce(hidden.detach())
        return hidden
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(2, 8), Between(), torch.nn.LayerNorm(8))
if model(torch.ones(2) + rank).square().mean() > 4:
    dist.barrier()
"""
    )
    assert cli("fuzz", "--backend", "gloo", "--runs", 3, "--vary", "value", "train.py").status == (
        0 if averages else 1
    )


@pytest.mark.parametrize(
    ("replicated", "order", "options"),
    [
        (False, "shuffle=True", []),
        (True, "shuffle=True", []),
        (True, "sampler=torch.randperm(12).tolist()", []),
        (True, "shuffle=True", ["--short-epochs", 2]),
    ],
    ids=["sharded", "replicated", "own sampler", "shortened"],
)
def test_a_shuffled_evaluation_is_varied_only_if_the_ranks_read_different_samples(
    cli, replicated, order, options
):
    cli.script(f"""
        from torch.utils.data import DataLoader, TensorDataset
        torch.manual_seed(0)
        model, inputs = torch.nn.Linear(2, 1), torch.randn(12, 2)
        labels = (model(inputs) > 0) ^ (torch.arange(12) < 6)[:, None]
        torch.manual_seed(rank)
        samples = TensorDataset(inputs if {replicated} else inputs + rank * 1e-4, labels)
        right = 0
        with torch.no_grad():
            for batch, expected in DataLoader(samples, 2, {order}):
                right += int(((model(batch) > 0) == expected).sum())
        for _ in range(right):
            dist.barrier()
        """)
    ending = cli("fuzz", "--backend", "gloo", "--runs", 4, "--vary", "eval,routing", *options, "train.py")
    assert ending.result["verdict"] == ("ok" if replicated else "mismatch")


def test_one_line_of_pytest_fuzzes_a_function(cli):
    cli.write(
        "test_job.py",
        """
        import hangfuzz
        def stops_alone(rank, world_size):
            import torch.distributed as dist
            if not hangfuzz.vary("stops", False):
                dist.barrier()
        def test_job(assert_no_findings):
            assert_no_findings(stops_alone, ranks=2, backend="gloo", options=["--vary", "user"])
        """,
    )
    package = str(Path(hangfuzz.__file__).parents[1])
    launched = {"RANK": "1", "WORLD_SIZE": "4"}  # It must not take itself for a shard.
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "hangfuzz.pytest_plugin", "--hangfuzz-runs", "2"],
        cwd=cli.folder,
        env={**cli.environment, **launched, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": package},
        capture_output=True,
        text=True,
    )
    assert "test_job.py:7" not in done.stdout.partition("hangfuzz replay")[0].partition("error[")[2]
    assert re.search(r"(?s)'stops'.*test_job.py:5.*hangfuzz replay.*in 2 runs.*1 failed", done.stdout), (
        done.stdout
    )


def test_vary_gives_the_real_value_outside_the_simulator():
    assert hangfuzz.vary("flag", True) is True
    assert hangfuzz.vary("length", 5, 0, 9) == 5
    with pytest.raises(ValueError, match="range"):
        hangfuzz.vary("length", 5)


@pytest.mark.parametrize(
    "has_run_out",
    [
        lambda now: now - 100 > 1800,
        lambda now: (now - 100) / 60 >= 30,
        lambda now: 1900 - now < 0,
        lambda now: 1900 <= now,
        lambda now: (now - 100) // 1800 > 0,
        lambda now: as_moment(now) - MIDNIGHT > datetime.timedelta(seconds=1900),
        lambda now: (as_moment(now) - MIDNIGHT).total_seconds() > 1900,
        lambda now: as_moment(now) >= MIDNIGHT + datetime.timedelta(seconds=1900),
        lambda now: DEADLINE - as_moment(now) < datetime.timedelta(seconds=100),
        lambda now: (DEADLINE - as_moment(now)).total_seconds() < 100,
    ],
)
def test_a_chosen_reading_moves_just_past_its_limit(has_run_out):
    jumps = []
    assert has_run_out(Reading.chosen(110.0, lambda seconds: jumps.append(seconds) or True))
    assert jumps == [pytest.approx(1790, abs=0.01)]


MIDNIGHT = datetime.datetime(2025, 1, 1)
DEADLINE = MIDNIGHT + datetime.timedelta(seconds=2000)


def as_moment(reading):
    return reading.as_datetime(MIDNIGHT + datetime.timedelta(seconds=float(reading)))


def test_a_chosen_reading_never_goes_back_and_is_saved_as_a_float():
    jumps = []
    reading = Reading.chosen(110.0, jumps.append)
    assert reading > 50 and not jumps
    assert type(pickle.loads(pickle.dumps(reading))) is float


def test_what_python_makes_from_a_chosen_reading_works_as_a_plain_value():
    reading, span = Reading.chosen(110.0, lambda seconds: True), datetime.timedelta(seconds=110)
    moment = as_moment(reading)
    assert statistics.mean([reading, reading]) * 2 < 221
    assert moment.replace(second=0) - MIDNIGHT < span
    assert (span + moment) - MIDNIGHT == 2 * span
    for value, plain in ((moment, MIDNIGHT + span), (moment - MIDNIGHT, span)):
        loaded = pickle.loads(pickle.dumps(value))
        assert (type(loaded), loaded) == (type(plain), plain)
