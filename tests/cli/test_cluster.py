"""A campaign under the schedulers that users have: each process takes its shard, and `merge` joins them."""

import contextlib
import getpass
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from checkout import PROGRAM

FUZZ = [PROGRAM, "fuzz", "--runs", "900", "--seed", "3", "--json", "part.json", "amp-skipped-step"]
PARTS = [f"part.{index}-of-3.json" for index in range(3)]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, **variables):
    return subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | variables,
    )


def test_shards_merge_though_their_machines_settings_differ():
    for index, variables in enumerate([{}, {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}]):
        words = f"fuzz --runs 4 --shard {index}/2 --json {index}.json all-reduce-loop".split()
        assert run(PROGRAM, *words, **variables).returncode == 0
    merged = run(PROGRAM, "merge", "0.json", "1.json")
    assert merged.returncode == 0, merged.stderr


def assert_merges_to_one_process(**variables):
    assert sorted(str(path) for path in Path().glob("part*")) == PARTS
    assert run(PROGRAM, "merge", "--json", "merged.json", *PARTS).returncode == 1
    merged = json.loads(Path("merged.json").read_text())
    assert run(PROGRAM, "replay", merged["findings"][0]["case"]).returncode == 1
    assert run(*FUZZ, **variables).returncode == 1
    assert merged == json.loads(Path("part.json").read_text())


def array_task(index, *words):
    bounds = {"SLURM_ARRAY_TASK_MIN": "1", "SLURM_ARRAY_TASK_MAX": "3", "SLURM_ARRAY_TASK_COUNT": "3"}
    return run(*words, SLURM_ARRAY_TASK_ID=str(index + 1), **bounds)


def test_mpirun():
    local = ["--host", "localhost:3", "--mca", "oob_tcp_if_include", "lo"]
    assert run("mpirun", "--allow-run-as-root", *local, "-n", "3", *FUZZ).returncode == 1
    assert_merges_to_one_process()


def test_a_missing_shard_is_named_and_never_passes():
    for index in (0, 2):
        assert array_task(index, *FUZZ[:-1], "amp-skipped-step-fixed").returncode == 0
    merged = run(PROGRAM, "merge", PARTS[0], PARTS[2])
    assert merged.returncode == 3
    assert "shard 1 of 3 is missing" in merged.stdout
    assert "a saved case" not in merged.stdout


@pytest.mark.parametrize("budget", [["--runs", "3000"], ["--time", "0.1"]])
def test_shards_of_different_budgets_are_not_merged(budget):
    for index, words in enumerate((["--runs", "300"], budget)):
        run(
            PROGRAM,
            "fuzz",
            *words,
            "--shard",
            f"{index}/2",
            "--json",
            f"{index}.json",
            "amp-skipped-step-fixed",
        )
    merged = run(PROGRAM, "merge", "0.json", "1.json")
    assert merged.returncode == 2
    assert "budgets (--runs) differ" in merged.stderr


def test_an_interrupted_shard_waits_for_another_to_write_its_result():
    job = {"WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "job"}
    words = [PROGRAM, "fuzz", "--time", "600", "amp-skipped-step"]
    first, second = (subprocess.Popen(words, env=os.environ | job | {"RANK": rank}) for rank in "01")
    while len(list(Path().rglob("*.progress"))) < 2:
        time.sleep(0.05)
    first.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        first.wait(1)
    left_early = first.returncode is not None
    second.terminate()
    assert (left_early, first.wait(), second.wait()) == (False, 1, 1)


@pytest.mark.parametrize("command", ["fuzz", "suite"])
def test_a_shard_says_that_it_is_one(command):
    done = run(PROGRAM, command, "--junit", "part.xml", "amp-skipped-step-fixed", RANK="1", WORLD_SIZE="4")
    assert done.stdout.endswith(", in shard 1 of 4 alone\n")
    assert "--shard 0/1 runs it whole" in Path("part.1-of-4.xml").read_text()


def in_a_terminal(*words, **variables):
    return run(sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])", *words, **variables)


def test_of_the_tasks_with_sruns_variables_only_its_shell_runs_the_whole_campaign():
    task = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "3", "SLURM_PTY_PORT": "40000"}
    fixed = [*FUZZ[:-1], "amp-skipped-step-fixed"]
    assert "900 runs" in in_a_terminal(*fixed, **task).stdout
    assert "in shard 0 of 3 alone" in run("setsid", "--wait", *fixed, **task).stdout


def test_a_suite_in_shards_passes_once_merged():
    for index in range(3):
        done = array_task(
            index, PROGRAM, "suite", "--json", "part.json", "uneven-validation", "uneven-validation-fixed"
        )
        assert done.returncode == 0, done.stdout
    assert run(PROGRAM, "merge", *PARTS).returncode == 0
    assert run(PROGRAM, "merge", *PARTS[1:]).returncode != 0


def test_merge_drops_no_suite_that_it_is_given():
    run(PROGRAM, "suite", "--runs", "20", "--json", "first.json", "amp-skipped-step-fixed")
    for other in (["--runs", "20", "uneven-validation-fixed"], ["--runs", "30", "amp-skipped-step-fixed"]):
        run(PROGRAM, "suite", "--json", "other.json", *other)
        merged = run(PROGRAM, "merge", "first.json", "other.json")
        assert merged.returncode == 2
        assert "first.json and other.json are" in merged.stderr


def test_merge_saves_a_scripts_cases_where_its_project_says():
    run(*FUZZ)
    Path("part.json").write_text(Path("part.json").read_text().replace('"amp-skipped-step"', '"train.py"'))
    Path("pyproject.toml").write_text('[tool.hangfuzz]\ncases = "kept"\nranks = 4\n')
    assert "replay kept/" in run(PROGRAM, "merge", "part.json").stdout
    assert "replay here/" in run(PROGRAM, "merge", "--cases", "here", "part.json").stdout


def test_a_killed_campaign_keeps_its_findings_and_resumes():
    endless = [PROGRAM, "fuzz", "--resume", "--json", "result.json", "amp-skipped-step"]
    with subprocess.Popen([*endless, "--time", "600"], stderr=subprocess.DEVNULL) as campaign:
        while campaign.poll() is None and not list(Path().rglob("*.progress")):
            time.sleep(0.05)
        campaign.kill()
    so_far = json.loads(next(Path().rglob("*.progress")).read_text())["so_far"]
    assert run(PROGRAM, "replay", next(Path(".hangfuzz").rglob("*.json"))).returncode == 1
    assert run(*endless, "--time", "1").returncode == 1
    assert f"the search was resumed after {so_far['runs']} runs" in Path("result.json").read_text()


@pytest.mark.long
def test_torchrun():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--no-python"]
    assert run(*torchrun, "--master-port", str(free_port()), "--nproc-per-node", "3", *FUZZ).returncode == 1
    assert_merges_to_one_process(TORCH_NCCL_ASYNC_ERROR_HANDLING="1")  # As torchrun sets it.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    """A Slurm of one node, which listens on loopback."""
    folder = tmp_path_factory.mktemp("slurm")
    host, user = socket.gethostname().split(".")[0], getpass.getuser()
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser={user}
        SlurmdUser={user}
        AuthInfo=socket={folder}/munge.socket
        StateSaveLocation={folder}
        SlurmdSpoolDir={folder}
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        SlurmdParameters=config_overrides
        SelectType=select/cons_tres
        NodeName={host} NodeAddr=127.0.0.1 CPUs=3
        PartitionName=all Nodes=ALL Default=YES
    """)
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    key = folder / "munge.key"
    key.write_bytes(os.urandom(32))
    key.chmod(0o600)
    munge_files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    daemons = [
        ["munged", "-F", "-f", f"--socket={folder}/munge.socket", *munge_files],
        ["slurmctld", "-D"],
        ["slurmd", "-D"],
    ]
    with contextlib.ExitStack() as running:
        for name, *options in daemons:
            daemon = running.enter_context(subprocess.Popen([f"/usr/sbin/{name}", *options]))
            running.callback(daemon.terminate)
        yield


@pytest.mark.long
@pytest.mark.parametrize("how", ["srun", "array"])
def test_slurm(slurm, how):
    if how == "srun":
        run("srun", "-n", "3", "--kill-on-bad-exit", *FUZZ)
    else:
        run("sbatch", "--wait", "--array", "1-3", "--wrap", " ".join(map(str, FUZZ)))
    assert_merges_to_one_process()


@pytest.mark.long
@pytest.mark.parametrize("how", ["shell", "batch"])
def test_what_is_typed_in_a_slurm_allocation_is_a_whole_campaign_unless_srun_starts_it(slurm, how):
    whole = shlex.join(map(str, [*FUZZ[:-2], "whole.json", FUZZ[-1]]))
    typed = f"{whole}; srun --overlap -n 3 {shlex.join(map(str, FUZZ))}"
    if how == "shell":
        in_a_terminal("srun", "-n", "3", "--pty", "sh", "-c", f"test -t 0 || exit 0; {typed}")
    else:
        run("sbatch", "--wait", "-n", "3", "--wrap", typed)
    assert json.loads(Path("whole.json").read_text())["runs"] == 900
    assert_merges_to_one_process()
