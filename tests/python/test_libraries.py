"""Real libraries run on simulated GPUs, and compute what they compute on real ranks."""

import importlib.util
import os
import re
import socket
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "libraries"
# Of torch's own suite.
KNOWN_FAILURES = {
    "test_barrier_timeout_full_group",  # Gloo: it catches a timeout, which here is a finding.
    "test_ddp_logging_data_cpu",  # Gloo: it compares a log entry's text.
    "test_ddp_profiling_torch_profiler",  # NCCL: simulated collectives leave no profiler events.
    "test_monitored_barrier_allreduce_hang",  # NCCL: it aborts a group.
    "test_monitored_barrier_allreduce_hang_wait_all_ranks",  # The same.
    "test_monitored_barrier_gloo_rank_0_timeout",  # Gloo: it compares an error's text.
    "test_nccl_high_priority_stream",  # It constructs ProcessGroupNCCL itself.
}


def losses_in(output):
    losses = defaultdict(list)
    for name, value in re.findall(r"^(\S+) loss (\S+)$", output, re.MULTILINE):
        losses[name].append(float(value))
    return losses


def simulated(cli, script, *arguments):
    ending = cli("run", "-n", 2, SCRIPTS / script, *arguments)
    ending.assert_ok()
    return losses_in(ending.out)


def on_real_gloo(folder, script, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command = [*torchrun, "--master-addr=127.0.0.1", f"--master-port={port}", SCRIPTS / script, *arguments]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    return losses_in(subprocess.check_output(command, cwd=folder, env=environment, text=True))


@pytest.mark.long
def test_torchs_wrappers_give_real_gloos_losses(cli):
    losses = simulated(cli, "wrappers.py")
    real = on_real_gloo(cli.folder, "wrappers.py", "ddp", "fsdp2")
    assert (len(losses), len(real["ddp"])) == (12, 6)
    for name, values in losses.items():
        assert values == pytest.approx(real.get(name, real["ddp"]), rel=1e-5), name


@pytest.mark.long
def test_lightnings_sigterm_handler_broadcasts_and_hangs_real_gloo_too(cli):
    ending = cli("fuzz", "--backend", "gloo", "--runs", 2, "--vary", "signal", SCRIPTS / "with_lightning.py")
    assert any("signal_connector.py" in side["library_site"] for side in ending.finding["cause"])
    assert cli("replay", "--real", "--timeout", 15, ending.finding["case"]).status == 1


@pytest.mark.long
@pytest.mark.parametrize(
    "words",
    [
        "-n 2 --no-vary signal with_lightning.py",
        "-n 2 with_trainer.py",
        "-n 2 with_accelerate.py",
        "-n 2 mesh_training.py 1",
        "-n 4 mesh_training.py 2",
    ],
)
def test_a_correct_job_is_clean_in_100_runs(cli, words):
    cli(
        "fuzz", "--runs", 100, *(SCRIPTS / word if ".py" in word else word for word in words.split())
    ).assert_ok()


def test_what_only_gpus_can_run(cli):
    simulated(cli, "mixed_precision.py")


def test_parallelisms_compose(cli):
    cli("run", "-n", 4, SCRIPTS / "compositions.py").assert_ok()


@pytest.mark.parametrize(
    ("library", "arguments"),
    [
        ("lightning", ["16-mixed"]),
        ("accelerate", ["fp16"]),
        pytest.param("trainer", [], marks=pytest.mark.long),
    ],
)
def test_a_library_trains_in_mixed_precision(cli, library, arguments):
    losses = simulated(cli, f"with_{library}.py", *arguments)[library]
    assert losses[-1] < losses[0]
    assert [path.name for path in cli.folder.iterdir()] == ["result.json"]


@pytest.mark.long
@pytest.mark.parametrize("library", ["lightning", "accelerate"])
def test_a_library_gives_real_gloos_losses(cli, library):
    losses = simulated(cli, f"with_{library}.py")[library]
    assert len(losses) >= 8
    assert losses == pytest.approx(on_real_gloo(cli.folder, f"with_{library}.py")[library], rel=1e-5)


@pytest.mark.long
def test_fifty_repeats_give_one_trace(cli):
    outcomes = set()
    for _ in range(50):
        ending = cli("run", "-n", 2, SCRIPTS / "one_after_another.py")
        ending.assert_ok()
        losses = losses_in(ending.out)
        assert set(losses) == {"ddp", "fsdp2", "accelerate", "lightning"}
        outcomes.add((ending.result["trace_hash"], str(losses)))
    assert len(outcomes) == 1


@pytest.mark.long
def test_the_trainer_fine_tunes_distilgpt2(cli):
    from huggingface_hub import snapshot_download

    model = snapshot_download("distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"])
    before, after = simulated(cli, "with_trainer.py", model)["trainer"]
    assert after < before


@pytest.mark.long
@pytest.mark.parametrize("name", ["script", "sync", "ops", "distributed_data_loop"])
def test_accelerates_own_scripts(cli, name):
    package = Path(importlib.util.find_spec("accelerate").origin).parent
    cli("run", "-n", 2, package / f"test_utils/scripts/test_{name}.py").assert_ok()


def run_torchs_suite(cli, backend):
    """Maps each test to "passed", "skipped" or the report of its failure."""
    outcomes, first = {}, 0
    while True:
        ending = cli("run", "-n", 2, "--backend", backend, SCRIPTS / "torch_suite.py", backend, first)
        events = re.findall(r"^@ (\w+) (\d+) (\S+)$", ending.out, re.MULTILINE)
        assert events, ending.out + ending.err
        outcomes.update({name: event for event, _, name in events if event in ("passed", "skipped")})
        event, index, name = events[-1]
        if event == "end":
            ending.assert_ok()
            return outcomes
        outcomes[name] = ending.out.rpartition("\n@ ")[2] + ending.err[-4000:]
        first = int(index) + 1


@pytest.mark.long
@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_torchs_own_suite(cli, backend):
    outcomes = run_torchs_suite(cli, backend)
    failures = {name: report for name, report in outcomes.items() if report not in ("passed", "skipped")}
    counts = Counter("failed" if name in failures else outcome for name, outcome in outcomes.items())
    print(f"\n{backend}: {dict(counts)}", *sorted(failures), sep="\n")
    unexpected = [report for name, report in failures.items() if name not in KNOWN_FAILURES]
    assert not unexpected, "\n\n".join(unexpected)
    assert counts["passed"] > 80
