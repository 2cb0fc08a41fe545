"""A tensor that an asynchronous call may still have."""

import pytest

# Lines 1 to 6 of a script.
START = """\
import os, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
device = torch.device("cuda", rank) if torch.cuda.is_available() else torch.device("cpu")
torch.cuda.is_available() and torch.cuda.set_device(device)
dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
x = torch.ones(4, device=device)
"""
REDUCE = "work = dist.all_reduce(x, async_op=True)\n"
EARLY = {
    "a read under Gloo": ("gloo", REDUCE + "x.sum().item()", "reads", "all_reduce"),
    "a list": ("nccl", REDUCE + "x[1:].tolist()", "reads", "all_reduce"),
    "a model's input": ("nccl", REDUCE + "torch.nn.Linear(4, 1).to(device)(x)", "reads", "all_reduce"),
    "a write to what is sent": (
        "gloo",
        "work = dist.isend(x, 1) if rank == 0 else dist.irecv(torch.ones(4), 0)\nx.add_(1)",
        "writes",
        "send",
    ),
    "a call on another group": (
        "nccl",
        "other = dist.new_group(); " + REDUCE + "dist.broadcast(x, 0, group=other)",
        "reads",
        "all_reduce",
    ),
    "a wait on another stream": (
        "nccl",
        "use = torch.cuda.set_stream; "
        + REDUCE
        + "use(torch.cuda.Stream()); work.wait(); use(torch.cuda.default_stream()); x + 1",
        "reads",
        "all_reduce",
    ),
}


@pytest.mark.parametrize("name", EARLY)
def test_an_early_use_is_a_finding_that_names_both_lines(cli, name):
    backend, code, verb, op = EARLY[name]
    cli.write("train.py", f"{START}{code}\nwork.wait()\n")
    ending = cli("run", "--backend", backend, "train.py")
    assert f"it {verb} memory that the {op} at train.py:7" in ending.finding["summary"]
    assert 8 in ending.lines()


ORDERED = """\
def begin(tensor=x): return dist.all_reduce(tensor, async_op=True)
begin().wait(); x + 1
begin().get_future().then(lambda future: future.value()[0] / 2).wait(); x + 1
work = begin()
while not work.is_completed(): pass
x + 1
begin(); dist.barrier(); x + 1
work = begin(x[:2]); x[2:].add_(1); x.view(2, 2).shape; torch.zeros_like(x); work.wait()
work = dist.broadcast(x, 0, async_op=True); rank == 0 and x.sum(); work.wait()
class Waits(torch.nn.Linear):
    def forward(self, given, work):
        work.wait()
        return super().forward(given)
Waits(4, 1).to(device)(x, begin())
if device.type == "cuda":
    work = dist.all_gather_into_tensor(x, x.chunk(2)[rank], async_op=True); x.chunk(2)[rank] + 1; work.wait()
    begin(); torch.cuda.synchronize(); x + 1
    side = torch.cuda.Stream()
    for join in (torch.cuda.current_stream().wait_stream, torch.cuda.Stream.synchronize):
        work = begin()
        with torch.cuda.stream(side):
            work.wait(); x + 1
        join(side); x + 1
    other, work = dist.new_group(), begin()
    with torch.cuda.stream(side):
        work.wait(); work = dist.all_reduce(x, group=other, async_op=True)
    work.wait(); x + 1
"""


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_every_way_of_ordering_them_is_clean(cli, backend):
    cli.write("train.py", START + ORDERED)
    cli("fuzz", "--runs", 4, "--backend", backend, "train.py").assert_ok()
