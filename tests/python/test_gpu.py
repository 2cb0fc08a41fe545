"""The simulated GPUs. The checks in simulated_gpus/ get their own process, as nothing uninstalls them."""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_simulated_gpus():
    checks = sorted(map(str, (HERE / "simulated_gpus").glob("check_*.py")))
    path = os.pathsep.join([str(HERE / "simulated_gpus"), str(HERE.parents[1] / "python")])
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "host", *checks],
        env={**os.environ, "PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr


ON_GPUS = """\
import os, torch, torch.distributed as dist
rank = int(os.environ["RANK"]); torch.cuda.set_device(rank); dist.init_process_group("nccl")
"""
GRAPHED_STEP = """\
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=1)
batch, graph = torch.full((1,), 1.0 + 2 * rank).cuda(), torch.cuda.CUDAGraph()
def step():
    optimizer.zero_grad(); model(batch).sum().backward(); optimizer.step()
step(); step()
with torch.cuda.graph(graph): step()
"""


def test_a_graphs_calls_are_made_and_its_steps_counted_at_each_replay(cli):
    loop = """\
first = model.module.weight.item()
while True:
    graph.replay()
    print("moved", round(first - model.module.weight.item()))
"""
    cli.write("train.py", ON_GPUS + GRAPHED_STEP + loop)
    ending = cli("run", "--steps", 4, "train.py")
    ending.assert_ok()
    assert sorted(re.findall(r"moved (\d+)", ending.out)) == ["2", "2", "4", "4"]


def test_a_rank_may_capture_alone_but_not_replay_alone(cli):
    alone = """\
ones, graph = torch.ones(1).cuda(), torch.cuda.CUDAGraph()
dist.all_reduce(ones)
if rank == 0:
    with torch.cuda.graph(graph): dist.all_reduce(ones, async_op=True).wait()
    graph.replay()
    ones.item()
"""
    cli.write("train.py", ON_GPUS + alone)
    assert cli("run", "train.py").lines(fields=("cause",)) & {6, 7} == {7}


def test_an_error_on_an_unknown_kernels_values_is_inconclusive(cli):
    failing = """\
torch.library.define("own::count", "(Tensor values) -> Tensor")
torch.library.register_fake("own::count", lambda values: values.new_empty((), dtype=torch.int64))
assert torch.ops.own.count(torch.ones(1 << 20).cuda()) > 0
"""
    cli.write("train.py", ON_GPUS + failing)
    ending = cli("run", "--shape-only", 1000, "train.py")
    assert ending.status == 3
    assert "made up for the GPU kernel own::count" in " ".join(ending.out.split())
