"""No hook can fail in silence, and what hangfuzz reads from torch's errors is still there."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from checkout import PROGRAM, ROOT

from hangfuzz._launch.endings import DISAGREEMENTS

SCRIPTS = Path(__file__).parent / "scripts"
# With these, every hook is needed.
ALL_FEATURES = ["--short-epochs", 9, "--short-batches", 9, "--steps", 99, "--shrink-model", "--allow-network"]
BACKWARD = "torch.autograd:_engine_run_backward"
FIRED_ELSEWHERE = re.compile(
    # These end the run, or start its ranks: test_verdicts.py, test_run.py and simulated_gpus/ have them.
    r"os:_exit|torch.distributed:ProcessGroup.*|torch.multiprocessing.spawn:.*|triton.*"
    r"|torch.distributed.launcher.*"  # test_launch_lines.py.
    r"|torch.utils._triton:.*|deepspeed.*"  # test_stacks.py has DeepSpeed.
    r"|(httpx2?|urllib3.connection|wandb|mlflow):.*"  # test_outside.py has their servers.
    # Only some releases of torch use these.
    r"|torch._C:Script.*|.*:split_group|.*_finalize_backward_manual|torch.mtia:.*|.*_flight_recorder"
)


def unfired(cli, *arguments):
    ending = cli("run", *ALL_FEATURES, SCRIPTS / "fire_every_hook.py", *arguments)
    ending.assert_ok()
    ranks = [json.loads(line) for line in re.findall(r"^hooks (.*)", ending.out, re.MULTILINE)]
    assert len(ranks) == 2 and len(ranks[0]["all"]) > 120
    return set(ranks[0]["all"]) - {target for rank in ranks for target in rank["fired"]}


@pytest.mark.parametrize("arguments", [[], pytest.param(["libraries"], marks=pytest.mark.long)])
def test_each_hook_fires(cli, arguments):
    silent = unfired(cli, *arguments)
    if not arguments:
        silent = {
            target for target in silent if not re.match("lightning|pytorch_l|transformers|safet", target)
        }
    assert {target for target in silent if not FIRED_ELSEWHERE.fullmatch(target)} == set()


@pytest.mark.parametrize("every", [16, pytest.param(1, marks=pytest.mark.long)])
def test_no_run_is_ok_without_a_required_target(cli, every):
    cli.script("dist.barrier()")
    stand_in, address = SCRIPTS / "without_hook_target.py", cli.folder / "server"
    cli.write("python", f'#!/bin/sh\nexec "{sys.executable}" -S "{stand_in}" "$@"\n')
    (cli.folder / "python").chmod(0o755)
    cli.environment.update(HANGFUZZ_PYTHON=str(cli.folder / "python"), SERVER=str(address))
    options = {
        "cwd": cli.folder,
        "stdout": subprocess.PIPE,
        "env": os.environ | {"PYTHONPATH": ROOT / "python"},
    }
    with subprocess.Popen([sys.executable, stand_in, "serve", address], **options) as server:
        try:
            required = json.loads(server.stdout.readline())
            assert len(required) > 110 and server.stdout.readline() == b"ready\n"
            endings = {}
            # The first is not a hook, and shows that such a run can be ok.
            for target in ["this:s", BACKWARD, *required[::every]]:
                cli.environment["REMOVED"] = target
                endings[target] = cli("run", "--no-sandbox", "-n", 2, *ALL_FEATURES, "train.py")
        finally:
            server.kill()
    endings.pop("this:s").assert_ok()
    for target, ending in endings.items():
        # Without a part of its own library, Python may not get as far as starting a rank.
        is_pythons = re.split("[.:]", target)[0] in sys.stdlib_module_names
        assert ending.status == 3 or (is_pythons and ending.status == 2), (target, ending.out + ending.err)
    assert "torch.autograd._engine_run_backward is missing" in endings[BACKWARD].out


def test_doctor_lists_the_hooks_and_notes_a_newer_torch(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import torch; torch.__version__ = '99.0.0'; del torch.autograd._engine_run_backward"
    )
    environment = os.environ | {"HANGFUZZ_PYTHON": sys.executable, "PYTHONPATH": tmp_path}
    text = subprocess.check_output([PROGRAM, "doctor"], env=environment, text=True)
    assert re.search(r"yes +torch.nn.Module.__call__ +for varying forward passes", text)
    assert re.search(r"no +torch.autograd._engine_run_backward +missing; for counting steps", text)
    assert re.search(r"no +Run and fuzz PyTorch scripts; it needs: the hooks marked no", text)
    assert "PyTorch 99.0.0 is newer than" in text


def test_each_error_that_means_a_disagreement_is_one_that_torch_raises(cli):
    cli.write(
        "train.py",
        """
        import os, torch, torch.distributed as dist
        from torch import nn
        from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
        from torch.nn.parallel import DistributedDataParallel as DDP
        torch.cuda.set_device(rank := int(os.environ["RANK"]))
        dist.init_process_group("nccl")
        class Heads(nn.ModuleList):
            def forward(self, *used): return sum(self[at](torch.ones(1).cuda()) for at in used)
        def heads(wrap=lambda head: head): return Heads(wrap(nn.Linear(1, 1).cuda()) for _ in range(2))
        def train(model, *steps): [model(*used).backward() for used in steps]
        def other_shapes():  # Only the rank that is unlike rank 0 raises.
            dist._verify_params_across_processes(dist.group.WORLD, [torch.ones(1 + rank).cuda()], None)
        for provoke in (
            lambda: train(DDP(heads()), [0], [0]),
            lambda: DDP(nn.Linear(1, 1, bias=rank == 0).cuda()),
            other_shapes,
            lambda: train(DDP(heads(), static_graph=True), [0], [0], [0], [0, 1], [0]),
            lambda: dist.set_debug_level(dist.DebugLevel.DETAIL) or FSDP(heads(FSDP))(rank),
        ):
            try: provoke()
            except RuntimeError as error: print(error)
        """,
    )
    printed = cli("run", "train.py").out
    assert [text for text in DISAGREEMENTS if text not in printed] == [], printed
