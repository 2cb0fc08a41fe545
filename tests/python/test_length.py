"""--steps, --short-epochs, the lines that never ran, and signals."""

import ast
import re

import pytest

from hangfuzz._source.watched_lines import watched_expressions

# Lines 3 to 15 of a script.
TRAINING = """\
from torch.utils.data import DataLoader, IterableDataset
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def step(value=1.0):
    model(torch.full([1], float(value))).sum().backward()
    optimizer.step()
class Stream(IterableDataset):
    def __init__(self, length): self.length = length
    def __iter__(self):
        count = 0
        while count != self.length:
            yield count + rank / 8
            count += 1
"""


def printed(ending):
    """What each rank printed as `= NAME RANK VALUE`, by name."""
    values = {}
    for name, _, value in sorted(re.findall(r"^= (\w+) (\d) (.*)$", ending.out, re.MULTILINE)):
        values.setdefault(name, []).append(ast.literal_eval(value))
    return values


def test_steps_cuts_after_what_follows_the_last_step_and_lists_what_never_ran(cli):
    cli.script(
        TRAINING
        + """
class Sharded(IterableDataset):
    def __iter__(self):
        if rank >= 0: yield 1
list(DataLoader(Sharded(), num_workers=1))
for number in range(1, 10**9):
    with model.no_sync():
        model(torch.ones(1)).sum().backward()
    step()
    print("= steps", rank, number)
    if number % 3 == 0:
        dist.barrier()
    if number % 4 == 0:
        if rank == 0:
            torch.save(model.state_dict(), "model.pt")
        model.eval()
"""
    )
    ending = cli("run", "--steps", 3, "train.py")
    ending.assert_ok()
    assert printed(ending)["steps"] == [1, 2, 3] * 2
    assert ending.result["cut"] == ["the job was stopped after 3 steps (--steps)"]
    assert [(line["site"], line["holds"]) for line in ending.result["coverage"]["never_run"]] == [
        ("train.py:30", "a save"),
        ("train.py:31", "an evaluation"),
        ("train.py:29", "a test of the rank"),
    ]


def test_short_epochs_keeps_differences_and_makes_none(cli):
    cli.script(
        TRAINING
        + """
class Sized(Stream):
    def __len__(self): return 200
def show(name, loader):
    sizes = [len(batch) for batch in loader]
    print("=", name, rank, (len(sizes), sizes[-1]))
    return len(sizes)
even, uneven = DataLoader(range(1001), 2), DataLoader(range(600 + 4 * rank), 2)
if rank == 1: len(uneven)
dist.barrier()
assert show("even", even) == len(even) and show("uneven", uneven) == len(uneven) == len(iter(uneven))
show("short", DataLoader(range(3)))
show("stream", DataLoader(Stream(301), 2))
show("streams", DataLoader(Stream(300 - 3 * rank), 1))
show("endless", DataLoader(Stream(-1), 2))
show("one_ends", DataLoader(Stream([-1, 50][rank]), 2))
sized = DataLoader(Sized(200), 2)
assert show("sized", sized) == len(sized)
workers = DataLoader(range(99), 2, num_workers=1, persistent_workers=True)
assert show("workers", workers) == show("again", workers)
def count(name, batches): print("=", name, rank, sum(1 for _ in batches))
for length in (70, [70, 60][rank]):
    reloaded = len(DataLoader(range(length)))
print("= reloaded", rank, reloaded)
import itertools
count("sliced", itertools.islice(DataLoader(range(500 + rank)), 500))
count("zipped", zip(range(80), DataLoader(Stream(80 + 2 * rank))))
count("slack", itertools.islice(DataLoader(range(400 + rank)), 401))
for limit in (5, 280):
    for index, _ in enumerate(DataLoader(range(320 - 20 * rank))):
        if limit and index >= limit: break
        taken = index + 1
    print(f"= limit{limit}", rank, taken)
batches = iter(DataLoader(Stream(-1)))
for _ in range(9): next(batches)
step()
"""
    )
    ending = cli("run", "--short-epochs", 4, "train.py")
    ending.assert_ok()
    assert printed(ending) == {
        "even": [(4, 1), (4, 1)],
        "uneven": [(2, 2), (4, 2)],
        "short": [(3, 1), (3, 1)],
        "stream": [(4, 1), (4, 1)],
        "streams": [(7, 1), (4, 1)],
        "endless": [(4, 2), (4, 2)],
        "one_ends": [(8, 2), (4, 2)],
        "sized": [(4, 2), (4, 2)],
        "workers": [(4, 1), (4, 1)],
        "again": [(4, 1), (4, 1)],
        "reloaded": [8, 4],
        "sliced": [4, 4],
        "zipped": [4, 4],
        "slack": [3, 4],
        "limit5": [5, 5],
        "limit280": [4, 4],
    }
    assert (
        "each epoch of the loader made at train.py:23 was cut to about 4 batches" in ending.result["cut"][0]
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("loop", "verdict"),
    [
        ("for batch in DataLoader(Stream(500)): step()", "mismatch"),  # It may end early.
        ("for batch in Stream(500): step(batch)", "mismatch"),
        ("for batch, _ in zip(Stream(500 + rank), range(400)): step()", "ok"),
        ("for batch in DataLoader(Stream(10**9)): step()", "mismatch"),
        ("for batch, _ in zip(DataLoader(Stream(-1)), range(10**6)): step()", "ok"),
        (
            "class Endless(IterableDataset):\n  @torch.no_grad()\n  def __iter__(self):\n"
            "    while True: yield 1.0\nfor batch in DataLoader(Endless()): step()",
            "ok",
        ),
        ("batches = (batch for batch in DataLoader(Stream(-1)))\nwhile 1: step(batches.__next__())", "ok"),
        ("assert sum(1 for batch in DataLoader(range(50))) == 50", "inconclusive"),
        ("for batch in DataLoader(range(50)) if rank else range(50): step()", "inconclusive"),
        (
            "def lines():\n  for line in open(__file__): yield len(line) + rank\nfor line in lines(): step()",
            "mismatch",
        ),
    ],
)
def test_a_shortened_epoch_gets_the_verdict_that_it_can_support(cli, loop, verdict):
    cli.script(f"{TRAINING}{loop}\ndist.barrier()")
    ending = cli("fuzz", "--short-epochs", 3, "--vary", "stream", "--runs", 4, "train.py")
    assert ending.result["verdict"] == verdict, ending.out + ending.err
    assert ending.result["cut"]


@pytest.mark.long
def test_lightnings_counts_of_batches_fit_a_shortened_epoch(cli):
    cli.write(
        "train.py",
        """
        import lightning, torch
        class Model(lightning.LightningModule):
            def __init__(self): super().__init__(); self.layer = torch.nn.Linear(1, 1)
            def training_step(self, batch): return self.layer(batch).sum()
            def validation_step(self, batch): print("= validated", self.global_rank, self.global_step)
            def configure_optimizers(self): return torch.optim.SGD(self.parameters())
            def train_dataloader(self):
                return torch.utils.data.DataLoader(torch.ones(900 + 50 * self.global_rank, 1))
            val_dataloader = train_dataloader
        lightning.Trainer(
            strategy="ddp", devices=2, max_epochs=1, use_distributed_sampler=False, enable_progress_bar=False,
            limit_train_batches=800, limit_val_batches=0.01, val_check_interval=500, num_sanity_val_steps=0,
        ).fit(Model())
        """,
    )
    ending = cli("run", "--short-epochs", 4, "train.py")
    ending.assert_ok()
    assert printed(ending)["validated"] == [2, 4] * 2


@pytest.mark.long
def test_a_failure_on_the_shortened_length_is_no_finding(cli):
    cli.script("assert len(torch.utils.data.DataLoader(range(50))) > 10")
    ending = cli("run", "--short-epochs", 4, "train.py")
    assert ending.status == 3 and "--short-epochs" in ending.result["inconclusive"][0]["summary"]


@pytest.mark.long
def test_steps_counts_a_script_that_never_calls_backward(cli):
    cli.script("""
        weight = torch.ones(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for number in range(1, 9):
            (slope,) = torch.autograd.grad(weight**3, weight, create_graph=True)
            (weight.grad,) = torch.autograd.grad(slope, weight)
            optimizer.step()
            print("= steps", rank, number)
        """)
    ending = cli("run", "--steps", 2, "--short-epochs", 2, "train.py")
    assert printed(ending)["steps"] == [1, 2] * 2
    assert ending.result["notes"] == ["--short-epochs found no loader or stream to shorten: use --steps"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("step()\n  if hangfuzz.vary('decays', False): model.module.bias.data *= 0.5", "divergence"),
        # Local SGD, whose replicas the plain run happens to cut just after their averaging.
        (
            "model.module(torch.rand(1)).sum().backward(); optimizer.step()\n"
            "  if number % period == 0:\n    for part in model.parameters(): dist.all_reduce(part.data)",
            "ok",
        ),
    ],
)
def test_replicas_are_compared_at_the_cut(cli, body, verdict):
    period = "import hangfuzz; period = hangfuzz.vary('period', 2, 2, 3, shared=True)"
    cli.script(f"{TRAINING}{period}\nfor number in range(1, 10**9):\n  {body}")
    ending = cli("fuzz", "--steps", 4, "--vary", "user", "--runs", 6, "train.py")
    assert ending.result["verdict"] == verdict, ending.out + ending.err


@pytest.mark.long
def test_a_case_is_cut_alike_on_real_ranks(cli):
    loop = """
import itertools
for epoch in itertools.count():
    for batch in DataLoader(range(10**4)): step()
    print("= epoch", rank, len([step() for batch in DataLoader(Stream(200 + {surplus} * rank))]))
    dist.barrier()
"""
    cli.script(TRAINING + loop.format(surplus=2))
    case = cli("run", "--backend", "gloo", "--steps", 9, "--short-epochs", 3, "train.py").finding["case"]
    faulty = cli("replay", "--real", "--timeout", 15, case)
    assert faulty.status == 1 and printed(faulty)["epoch"] == [3], faulty.out + faulty.err
    cli.script(TRAINING + loop.format(surplus=0))
    fixed = cli("replay", "--real", "--timeout", 15, case)
    fixed.assert_ok()
    assert "the job was stopped after 9 steps (--steps)" in fixed.result["cut"]


@pytest.mark.parametrize(
    ("handler", "test", "verdict"),
    [
        ("stop.fill_(1)", "stop", "mismatch"),
        ("stop.fill_(1)", "agreed()", "ok"),
        pytest.param("sys.exit(0)", "False", "ok", marks=pytest.mark.long),
        pytest.param("sys.exit(143)", "False", "ok", marks=pytest.mark.long),
        pytest.param("os._exit(0)", "False", "ok", marks=pytest.mark.long),
        pytest.param("os._exit(143)", "False", "ok", marks=pytest.mark.long),
    ],
)
def test_sigterm_reaches_the_ranks_a_step_apart(cli, handler, test, verdict):
    cli.script(
        TRAINING
        + f"""
import signal
stop = torch.zeros(1)
signal.signal(signal.SIGTERM, lambda *_: {handler})
def agreed():
    flag = stop.clone(); dist.all_reduce(flag); return flag
for _ in range(3):
    with model.no_sync(): model(torch.ones(1)).sum().backward()
    step()
    if {test}:
        dist.barrier(); break
"""
    )
    ending = cli("fuzz", "--vary", "signal", "--runs", 3, "--backend", "gloo", "train.py")
    assert ending.result["verdict"] == verdict, ending.out + ending.err
    assert any(point["varied"] for point in ending.result["coverage"]["points"] if point["kind"] == "signal")
    if verdict == "ok":
        assert ("train.py:26" in str(ending.result["coverage"]["never_run"])) == (test == "False")
    else:
        assert ending.finding["first_run"] == 2
        assert 26 in ending.lines() and "SIGTERM reaches rank" in ending.finding["choices"][0]["story"]


@pytest.mark.long
def test_a_signal_handler_may_be_an_object(cli):
    handler = "class Stop:\n  def __call__(self, *_): dist.barrier()\n"
    cli.script(f"{TRAINING}{handler}import signal; signal.signal(signal.SIGTERM, Stop()); step(); step()")
    ending = cli("fuzz", "--vary", "signal", "--runs", 2, "--backend", "gloo", "train.py")
    assert "SIGTERM reaches rank" in ending.finding["choices"][0]["story"]


@pytest.mark.parametrize(
    ("source", "holds"),
    [
        ("dist.broadcast(x, 0)", "a collective"),
        ("accelerator.wait_for_everyone()", "a collective"),
        ("from torch.distributed import gather; gather(x)", "a collective"),
        ("if rank == 0: dcp.save(state)", "a save"),
        ("model.save_pretrained(path)", "a save"),
        ("loss = evaluate(model)", "an evaluation"),
        ("if os.environ['RANK'] == '0': pass", "a test of the rank"),
        ("x = 1 if trainer.is_global_zero else 2", "a test of the rank"),
        ("torch.gather(x, 0, i); functools.reduce(f, x); eval(text); ctx.save_for_backward(x)", None),
        ("if lora_rank > 0: pass", None),
        ("mp.spawn(main); torch.save(x, path)", None),
    ],
)
def test_what_a_line_holds(source, holds):
    assert [kind for _, kind in watched_expressions(ast.parse(source))] == [holds] * bool(holds)
