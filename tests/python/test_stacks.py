"""Training stacks as pip installs them: a small job on each is clean, and a bug planted in it is found.

Each gets an environment of its own in the build folder, on top of this one, since their pins conflict.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from environments import NO_TRACKERS, python_with

pytestmark = pytest.mark.long

SCRIPTS = Path(__file__).parent / "stacks"
PACKAGES = {
    "deepspeed": "deepspeed==0.20.4",
    "trl": "trl==1.21.0 peft==0.22.0",
    "torchtitan": "torchtitan==0.4.0",
    "megatron": "megatron-core==0.16.1",
    # torchmetrics imports Transformers, whose newest release does not suit litgpt's huggingface_hub.
    "litgpt": "litgpt==0.5.13 transformers<5",
    "timm": "timm==1.0.32",
}
PREPARATIONS = {"torchtitan": "titan_recipes.py", "litgpt": "with_litgpt.py prepare"}
TITAN = "-m torchtitan.train --module titan_recipes --config"
LITGPT = """-m litgpt finetune_full tiny --devices 2 --data JSON --data.json_path data.json
    --data.val_split_fraction 0.2 --train.max_steps 2 --train.global_batch_size 2 --eval.interval 1
    --eval.max_new_tokens 2"""


@pytest.fixture
def python():
    return sys.executable


@pytest.fixture
def job(cli, stack):
    """Runs a command line on two ranks. With -s, it prints the CPU time for docs/validation.md."""
    python = python_with(*PACKAGES[stack].split())
    cli.environment.update(NO_TRACKERS, HANGFUZZ_PYTHON=python)
    shutil.copytree(SCRIPTS, cli.folder, dirs_exist_ok=True)
    if stack in PREPARATIONS:
        preparation = [python, *PREPARATIONS[stack].split()]
        subprocess.run(preparation, cwd=cli.folder, env=os.environ | NO_TRACKERS, check=True)

    def run(command, line):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        ending = cli(command, "-n", 2, *line.split())
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"\n{seconds:.0f} CPU s: {command} {' '.join(line.split())}")
        return ending

    return run


@pytest.mark.parametrize(
    ("stack", "line"),
    [
        ("deepspeed", "with_deepspeed.py --stage 1 --optimizer Lion"),
        ("deepspeed", "with_deepspeed.py --stage 2"),
        ("deepspeed", "with_deepspeed.py --stage 3 --offload"),
        ("deepspeed", "with_deepspeed.py --optimizer Lamb --precision fp16"),
        ("deepspeed", "with_deepspeed.py --pipeline --stage 1"),
        ("trl", "with_trl.py sft"),
        ("trl", "with_trl.py dpo"),
        ("trl", "with_trl.py grpo"),
        ("torchtitan", f"{TITAN} stock"),
        ("megatron", "with_megatron.py 2 1"),
        ("megatron", "with_megatron.py 1 2"),
        pytest.param("litgpt", LITGPT, id="litgpt"),
        ("timm", "with_timm.py"),
    ],
)
def test_a_correct_job_is_clean(job, line):
    ending = job("fuzz", f"--runs 12 {line}")
    ending.assert_ok()
    assert [note for note in ending.result["notes"] if "is not simulated" in note] == []


@pytest.mark.parametrize(
    ("stack", "line", "place"),
    [
        ("deepspeed", "with_deepspeed.py --stage 2 --bug", "engine.backward(loss)"),
        ("trl", "with_trl.py sft --bug", "trainer.evaluate()"),
        ("torchtitan", f"{TITAN} bug", "torchtitan/distributed/utils.py"),
        ("megatron", "with_megatron.py 1 2 --bug", "optimizer.step()"),
        ("litgpt", "with_litgpt.py --bug", "litgpt/model.py"),
        ("timm", "with_timm.py --bug", "utils.distribute_bn("),
    ],
)
def test_a_planted_bug_is_found(job, line, place):
    ending = job("fuzz", f"--runs 12 {line}")
    assert ending.finding["kind"] in ("hang", "mismatch")
    assert place in ending.out


def losses_of(ending, pattern):
    ending.assert_ok()
    return [float(loss) for loss in re.findall(pattern, ending.out + ending.err)]


@pytest.mark.parametrize("stack", ["deepspeed"])
def test_deepspeeds_adam_steps_as_torchs_does(job):
    expected, *others = (
        losses_of(job("run", f"with_deepspeed.py --stage 2 {words}"), r"deepspeed loss (\S+)")
        for words in ("--torch-adam", "", "--offload")
    )
    assert expected[1] < 0.9 * expected[0]
    assert others == [pytest.approx(expected, rel=1e-3)] * 2


@pytest.mark.parametrize("stack", ["torchtitan"])
def test_torchtitans_graphs_give_its_eager_losses_and_calls(job):
    graphed, eager = (job("run", f"{TITAN} {recipe}") for recipe in ("stock", "no_graphs"))
    assert "Recorded CUDA graph" in graphed.out + graphed.err
    assert losses_of(graphed, r"loss: +([\d.]+)") == losses_of(eager, r"loss: +([\d.]+)") != []
    assert graphed.result["calls"] == eager.result["calls"]
