"""The LibTorch example and the command line on real Gloo, under each launcher."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from checkout import BIN, ROOT

HANGFUZZ, TRAIN = BIN / "hangfuzz", BIN / "hangfuzz-train"
PATIENCE = 300
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--local-addr=127.0.0.1"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
LAUNCHERS = {
    "own": [],
    "torchrun": [*TORCHRUN, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--nproc-per-node=3"],
    "mpirun": [*MPIRUN, "--bind-to", "none", "-np", "3"],
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NO_COLOR", "1")  # mpirun gives its ranks a terminal.


def run(*command, status=0, **variables):
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def losses(path):
    return [float(line.split()[1]) for line in Path(path).read_text().splitlines()]


def printed_losses(output):
    return [float(line.split()[1]) for line in output.splitlines() if line.startswith("loss ")]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def place_of(rank):
    variables = rank.environ()
    return int(variables.get("RANK") or variables.get("OMPI_COMM_WORLD_RANK") or rank.pid)


@contextlib.contextmanager
def endless_training(launcher):
    """Gives the launcher and its ranks once they have trained an epoch, and checks that all of them end."""
    command = [
        *LAUNCHERS[launcher],
        TRAIN,
        "real",
        "-n",
        "3",
        "--backend",
        "gloo",
        "--set",
        "epochs=1000000",
        "train",
    ]
    with open("output.txt", "w") as output:
        job = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            start_new_session=True,
            # A shell starts background jobs, which these tests may be, with SIGINT ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    family = psutil.Process(job.pid)
    everyone = []
    try:
        wait_until(lambda: job.poll() is not None or "epoch 0" in Path("output.txt").read_text())
        assert job.poll() is None, Path("output.txt").read_text()
        everyone = family.children(recursive=True)
        yield job, sorted(family.children(), key=place_of)
        job.wait(PATIENCE)
        wait_until(lambda: all(map(is_gone, everyone)))
    finally:
        job.kill()
        for process in everyone:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def test_the_example_learns_alike_simulated_for_real_and_in_pytorch(tmp_path):
    for ranks in "24":
        run(TRAIN, "run", "--no-sandbox", "-n", ranks, "--set", f"out=simulated{ranks}", "train")
        run(TRAIN, "real", "-n", ranks, "--backend", "gloo", "--set", f"out=real{ranks}", "train")
    run(
        sys.executable,
        Path(__file__).with_name("pytorch_reference.py"),
        "2",
        tmp_path / "real2",
        "4",
        tmp_path / "real4",
    )
    for ranks in "24":
        real = losses(f"real{ranks}/losses.txt")
        assert real == pytest.approx(losses(f"simulated{ranks}/losses.txt"), rel=1e-5)
        assert real == pytest.approx(losses(f"real{ranks}/reference.txt"), rel=1e-5)
        assert real[-2] < real[0] * 0.7
        assert Path(f"real{ranks}/best.pt").exists()


def test_the_example_fuzzes_clean():
    assert "ok: nothing found in 8 runs" in run(TRAIN, "fuzz", "--runs", "8", "--set", "epochs=1", "train")


@pytest.mark.parametrize(
    ("bug", "kinds"),
    [
        ("stops-alone", {"eval", "nan", "value"}),
        ("skips-alone", {"nan"}),
        ("uneven-stream", {"stream"}),
        ("evaluates-through-ddp", set()),
        ("resumes-on-rank0", {"restart"}),
    ],
)
def test_a_job_without_vary_has_its_bug_found(bug, kinds):
    run(TRAIN, "fuzz", "--runs", "12", "--json", "found.json", f"classify-{bug}", status=1)
    finding = json.loads(Path("found.json").read_text())["findings"][0]
    assert {choice["kind"] for choice in finding["choices"]} <= kinds
    assert bool(finding["choices"]) == bool(kinds)
    assert not Path("ckpt").exists()


@pytest.mark.parametrize("runs", ["20", pytest.param("1000", marks=pytest.mark.long)])
def test_its_fix_is_clean_and_trains_as_simulated(runs):
    assert f"ok: nothing found in {runs}" in run(TRAIN, "fuzz", "--runs", runs, "classify").replace(",", "")
    simulated = printed_losses(run(TRAIN, "run", "classify"))
    assert not Path("ckpt").exists()
    real = printed_losses(run(TRAIN, "real", "--backend", "gloo", "classify"))
    assert real == pytest.approx(simulated, rel=1e-5)
    assert real[-1] < real[0] * 0.7


def test_a_c10d_program_has_its_bug_found_at_its_own_line_and_its_fix_trains():
    source = (ROOT / "examples/c10d/regression.cpp").read_text().splitlines()
    run(TRAIN, "fuzz", "--runs", "10", "--json", "found.json", "c10d-regression", status=1)
    cause = json.loads(Path("found.json").read_text())["findings"][0]["cause"]
    sites = [side["site"].rpartition("regression.cpp:")[2] for side in cause]
    lines = sorted(source[int(site) - 1].strip() for site in sites)
    assert lines[0].startswith("group->allreduce(worst")
    assert lines[1] == "loss.backward();"

    run(TRAIN, "fuzz", "--runs", "20", "c10d-regression-fixed")
    simulated = printed_losses(run(TRAIN, "run", "c10d-regression-fixed"))
    real = printed_losses(run(TRAIN, "real", "--backend", "gloo", "c10d-regression-fixed"))
    assert real == pytest.approx(simulated, rel=1e-5)
    assert real[-1] < real[0] * 0.7


def test_an_injected_loss_hangs_real_ranks_too():
    run(
        TRAIN,
        "fuzz",
        "--runs",
        "2",
        "--vary",
        "nan",
        "--json",
        "found.json",
        "classify-skips-alone",
        status=1,
    )
    case = json.loads(Path("found.json").read_text())["findings"][0]["case"]
    assert "error[mismatch]" in run(TRAIN, "replay", "--real", "--backend", "gloo", case, status=1)


@pytest.mark.parametrize("launcher", ["torchrun", "mpirun"])
def test_the_example_runs_under_a_launcher(launcher):
    output = run(*LAUNCHERS[launcher], TRAIN, "real", "--backend", "gloo", "--set", "epochs=1", "train")
    assert output.count("ok: nothing found") == 1
    assert len(losses(".hangfuzz/train/losses.txt")) == 384 // 3 // 16 + 1


@pytest.mark.parametrize(("launcher", "victim"), [("own", 1), ("torchrun", 2), ("mpirun", 0)])
def test_a_killed_rank_is_named_and_the_others_exit(launcher, victim):
    with endless_training(launcher) as (job, ranks):
        ranks[victim].kill()
    output = Path("output.txt").read_text()
    assert job.returncode != 0
    assert f"error[crash]: rank {victim} crashed" in output
    if launcher != "own":
        for other in {0, 1, 2} - {victim}:
            assert f"hangfuzz: rank {other}: stopping, because rank {victim} crashed" in output


def test_ctrl_c_leaves_no_process_and_keeps_the_records():
    with endless_training("own") as (job, _):
        os.killpg(job.pid, signal.SIGINT)
    assert job.returncode == -signal.SIGINT
    assert "stopped by SIGINT" in Path("output.txt").read_text()
    assert len(list(Path(".hangfuzz/records").iterdir())) == 1


def test_ranks_do_not_outlive_their_launcher():
    with endless_training("own") as (job, ranks):
        assert len(ranks) == 3
        job.kill()


def test_a_case_replays_on_real_ranks_and_its_record_is_diagnosed():
    run(
        HANGFUZZ,
        "fuzz",
        "-n",
        "2",
        "--backend",
        "gloo",
        "--json",
        "found.json",
        "dataloader-reload",
        status=1,
    )
    found = json.loads(Path("found.json").read_text())["findings"][0]
    run(HANGFUZZ, "replay", "--real", "--timeout", "20", "--json", "real.json", found["case"], status=1)
    run(HANGFUZZ, "diagnose", "--json", "later.json", ".hangfuzz/records", status=1)
    for result in ("real.json", "later.json"):
        finding = json.loads(Path(result).read_text())["findings"][0]
        assert (finding["kind"], finding["summary"]) == (found["kind"], found["summary"])


def test_ranks_of_two_machines_meet_over_tcp():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    common = {
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
    }
    command = [HANGFUZZ, "real", "--backend", "gloo", "--timeout", "60", "rank0-eval-ddp"]
    with subprocess.Popen(
        command, env=os.environ | common | {"RANK": "1"}, stderr=subprocess.PIPE, text=True
    ) as second:
        assert "error[mismatch]" in run(*command, status=1, RANK="0", **common)
        assert "rank 1: stopping, because rank 0 calls broadcast" in second.communicate(timeout=PATIENCE)[1]
    assert second.returncode == 1


def test_bad_usage_is_named():
    assert "needs a GPU" in run(
        HANGFUZZ, "real", "--backend", "nccl", "all-reduce-loop", status=3, CUDA_VISIBLE_DEVICES=""
    )
    assert "from 1 to 256 real ranks" in run(HANGFUZZ, "real", "-n", "1000", "all-reduce-loop", status=2)
    assert "--real" in run(HANGFUZZ, "replay", "--timeout", "1", "case.json", status=2)
    launched = {"RANK": "0", "WORLD_SIZE": "2", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "2"}
    assert "started 2 ranks, but the job has 4" in run(
        HANGFUZZ, "real", "-n", "4", "all-reduce-loop", status=2, **launched
    )
