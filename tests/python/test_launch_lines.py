"""The user's own command in front of the job. Most lines use a launcher in shell, which starts at once."""

import json
import os
import re
import sys

import pytest
from checkout import PROGRAM

import hangfuzz

SHOWS = """\
import json, os, sys, torch.distributed as dist
dist.init_process_group("gloo", **eval(os.environ.get("PLACE", "{}")))
names = os.environ.get("SHOW", "").split()
print("=", json.dumps([dist.get_rank(), sys.argv[1:], *map(os.environ.get, names)]))
dist.barrier()
"""
HANGS = SHOWS + "dist.get_rank() == 0 and dist.barrier()\n"
LAUNCHER = """\
#!/bin/bash
export WORLD_SIZE=$1 MASTER_ADDR=head MASTER_PORT=1; shift
for rank in 0 1; do LOCAL_RANK=$rank RANK=$rank python "$@" --local_rank=$rank & done
wait
"""


@pytest.fixture
def cli(cli):
    cli.environment["PATH"] = os.pathsep.join((str(cli.folder), os.path.dirname(sys.executable), os.defpath))
    cli.write("launch", LAUNCHER)
    (cli.folder / "launch").chmod(0o755)
    cli.write("train.py", SHOWS)
    return cli


def shown(ending):
    ending.assert_ok()
    return sorted(map(json.loads, re.findall(r"^= (.*)", ending.out, re.MULTILINE)))


def files_in(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".json"
    }


def test_ranks_get_what_a_shell_script_has_prepared_and_no_file_changes(cli):
    for name in ("out/old.pt", "before/kept.txt", "stale.txt"):
        cli.write(name, name)
    cli.write("library/helper.py", "")
    cli.write("library/sitecustomize.py", "")
    cli.environment.update(SKIPPED="1", PYTHONDONTWRITEBYTECODE="")
    cli.write(
        "train.py",
        SHOWS + "import helper\nassert sorted(os.listdir('../out')) == ['config']\n"
        "assert not os.path.exists('../stale.txt')\n"
        "assert open('../after/kept.txt').read() == 'before/kept.txt' and not os.path.exists('../before')\n"
        "assert os.path.basename(os.getcwd()) == 'snapshot' and open('../out/config').read() == 'made\\n'\n",
    )
    cli.write(
        "run.sh",
        """
        set -e
        unset SKIPPED
        rm -r out stale.txt; mkdir out snapshot; mv before after; cp train.py snapshot
        python -c "print('made')" > out/config
        cd snapshot
        export PYTHONPATH=../library SHOW="GREETING WORLD_SIZE SKIPPED" GREETING='a "b" $c'
        launch 2 train.py "$@" | tee log &
        """,
    )
    before = files_in(cli.folder)
    ranks = shown(cli("run", "-n", 3, "run.sh", "two words"))
    assert ranks == [
        [rank, ["two words", f"--local_rank={rank}"], 'a "b" $c', "3", None] for rank in range(3)
    ]
    assert files_in(cli.folder) == before


def test_a_line_for_many_nodes_is_searched_on_two_and_its_case_replays(cli):
    cli.write("train.py", HANGS)
    line = ["torchrun", "--nnodes=8", "--rdzv-backend=c10d", "--rdzv-endpoint=head.invalid:29500", "train.py"]
    ending = cli("fuzz", "--runs", 1, "env", "PET_NPROC_PER_NODE=8", *line, "--lr", "0.1")
    assert (ending.finding["world_size"], ending.result["nodes"]) == (2, 2) and ending.result["coverage"][
        "world_sizes"
    ] == [4]
    assert any("asks for 64 ranks on 8 nodes" in note for note in ending.result["notes"])
    assert "  in env ... train.py, 2 ranks" in ending.out
    assert cli("replay", ending.finding["case"]).finding["key"] == ending.finding["key"]


def test_a_job_that_needs_more_ranks_gets_the_fewest_that_work(cli):
    cli.write("train.py", SHOWS + "assert dist.get_world_size() % 3 == 0\n")
    ending = cli("fuzz", "--runs", 1, "launch", 12, "train.py")
    ending.assert_ok()
    assert ending.result["coverage"]["world_sizes"] == [3]


def test_srun_gives_each_task_its_place(cli):
    cli.write(
        "job.sbatch",
        """
        #!/bin/bash
        #SBATCH --job-name test --nodes=2
        #SBATCH --ntasks-per-node 2  # One for each GPU.
        export SHOW="SLURM_LOCALID RANK MASTER_ADDR" MASTER_ADDR=$(scontrol show hostnames | head -n 1)
        export PLACE="dict(init_method='tcp://localhost:1', rank=int(sys.argv[1]), world_size=4)"
        srun -J test --label bash -c 'python train.py $SLURM_PROCID'
        """,
    )
    assert shown(cli("run", "sbatch", "job.sbatch")) == [
        [rank, [str(rank)], str(rank % 2), None, "127.0.0.1"] for rank in range(4)
    ]


def test_a_program_that_spawns_its_ranks_does_not_find_its_own_first_try(cli):
    cli.write(
        "train.py",
        """
        import os, torch
        def work(rank):
            torch.distributed.init_process_group("gloo", "tcp://localhost:1", rank=rank, world_size=3)
            torch.distributed.barrier()
        os.mkdir("out/run")
        torch.multiprocessing.spawn(work, nprocs=3)
        """,
    )
    ending = cli("run", "sh", "-c", "mkdir out && python train.py; true")
    ending.assert_ok()
    assert ending.result["coverage"]["world_sizes"] == [3]


def test_a_script_that_starts_a_launcher_is_not_taken_for_a_rank(cli):
    cli.write("train.py", HANGS)
    cli.write("start.py", "import subprocess\nsubprocess.run(['launch', '2', 'train.py'])\n")
    assert cli("run", "start.py").lines() == {6}


def test_torchruns_options_may_stand_in_its_place(cli):
    options = [
        "--standalone",
        "--nnodes=1:4",
        "--nproc_per_node",
        "gpu",
        "--log-dir",
        "a/b",
        "--master_port=1",
    ]
    assert shown(cli("run", *options, "train.py", "--", "-x")) == [[0, ["-x"]], [1, ["-x"]]]


@pytest.mark.parametrize(
    ("script", "cause", "advice"),
    [
        ("python -c 'import absent'", "| ModuleNotFoundError: No module named 'absent'", "Install"),
        ("echo done", "none of its Python processes had begun to train\n  | done", "name its script"),
        ("sleep 60", "still running after 1 s", "--patience"),
    ],
)
def test_a_line_that_starts_no_rank_gets_the_cause_and_the_next_step(cli, script, cause, advice):
    ending = cli("fuzz", "--patience", 1 if "sleep" in script else 60, "sh", "-c", script)
    assert ending.status == 2 and ending.err.count("error: ") == 1
    assert cause in ending.err and advice in ending.err.splitlines()[-1]


def test_ranks_with_different_roles_are_inconclusive(cli):
    line = "export WORLD_SIZE=2; LOCAL_RANK=0 python train.py server & LOCAL_RANK=1 python train.py worker"
    ending = cli("run", "sh", "-c", line)
    assert ending.status == 3 and "'server' where it gives another 'worker'" in ending.err


def test_a_launcher_that_is_not_installed_is_named(cli):
    assert "'absent', and no such program" in cli("fuzz", "absent", "--num_gpus", 2, "-m", "train").err


def test_a_loop_wins_over_a_program_unless_dashes_come_first(cli):
    (cli.folder / "rank0-eval-ddp-fixed").symlink_to("/bin/false")
    cli("run", "rank0-eval-ddp-fixed").assert_ok()
    assert "started no rank" in cli("run", "--", "rank0-eval-ddp-fixed").err


def test_a_suite_and_pytest_take_a_command(cli, monkeypatch):
    cli.write("train.py", HANGS)
    cli.write(
        "pyproject.toml",
        '[tool.hangfuzz]\nruns = 1\nscripts = [{command = "launch 2 train.py", expect = "mismatch"}]',
    )
    assert cli("suite").result["passed"]
    monkeypatch.chdir(cli.folder)
    monkeypatch.setenv("PATH", cli.environment["PATH"])
    monkeypatch.setattr("hangfuzz.__main__.program", lambda: PROGRAM)
    with pytest.raises(AssertionError, match=r"train\.py:6"):
        hangfuzz.assert_no_findings(["launch", "2", "train.py"])


@pytest.mark.long
def test_accelerate_takes_its_settings_from_its_launcher(cli):
    cli.write(
        "train.py",
        "import accelerate\nstate = accelerate.Accelerator()\n"
        "print('=', f'\"{state.distributed_type} {state.mixed_precision}\"')",
    )
    ending = cli(
        "run", "accelerate", "launch", "--use_fsdp", "--mixed_precision=bf16", "--num_processes=2", "train.py"
    )
    assert shown(ending) == ["DistributedType.FSDP bf16"] * 2
