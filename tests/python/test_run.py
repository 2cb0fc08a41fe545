"""`hangfuzz run` on scripts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.mark.parametrize("backend", ["nccl", pytest.param("gloo", marks=pytest.mark.long)])
def test_every_call_gives_the_right_values(cli, backend):
    ending = cli("run", "-n", 3, "--backend", backend, SCRIPTS / "every_call.py")
    ending.assert_ok()
    assert ending.out.count("checked every call") == 3


def test_a_module_runs_as_under_torchrun_and_changes_no_file(cli):
    cli.write("precious.txt", "mine")
    cli.write("job/__init__.py", "")
    cli.write("job/words.py", "import os\nRANK_AT_IMPORT = os.environ['RANK']")
    cli.write(
        "job/train.py",
        """
        import os, pathlib, sys, time, torch, torch.distributed as dist
        from .words import RANK_AT_IMPORT
        dist.init_process_group("nccl")
        assert __import__("copy").deepcopy(time.time) is time.time
        began, file = time.time(), pathlib.Path("precious.txt")
        if dist.get_rank() == 0:
            time.sleep(300)
            file.write_text("changed")
        dist.barrier()
        batches = list(torch.utils.data.DataLoader(range(4), batch_size=2, num_workers=1))
        place = [os.environ[name] for name in ("GROUP_RANK", "LOCAL_RANK", "WORLD_SIZE")]
        waited = round(time.time() - began)
        print(RANK_AT_IMPORT, *place, *sys.argv[1:], file.read_text(), waited, len(batches))
        """,
    )
    ending = cli("run", "--nnodes", 2, "--nproc-per-node", 2, "-m", "job.train", "--seed", "7")
    ending.assert_ok()
    assert "3 1 1 4 --seed 7 changed 300 2" in ending.out.splitlines()
    assert (cli.folder / "precious.txt").read_text() == "mine"


def test_an_hour_of_evaluation_trips_the_timeout_even_if_errors_are_swallowed(cli):
    cli.script("""
        if rank == 0:
            time.sleep(3600)
        try:
            dist.barrier()
        except BaseException:
            pass
        """)
    ending = cli("run", "train.py")
    assert ending.finding["kind"] == "timeout"
    assert 6 in ending.lines()


def test_step_time_moves_the_clocks_and_counts_against_timeouts(cli):
    cli.script("""
        began = time.time()
        for _ in range(2 if rank == 0 else 0):
            torch.ones(1, requires_grad=True).backward()
            print("after", round(time.time() - began), flush=True)
        dist.barrier()
        """)
    ending = cli("run", "--step-time", 1000, "train.py")
    assert ending.finding["kind"] == "timeout"
    assert "after 1000" in ending.out.splitlines()


def test_a_script_that_spawns_its_ranks_starts_once_and_may_spawn_again(cli):
    cli.write(
        "train.py",
        """
        import torch.distributed as dist, torch.multiprocessing as mp
        def work(rank, faulty):
            dist.init_process_group("gloo", "tcp://localhost:1234", rank=rank, world_size=3)
            if not (faulty and rank == 2):
                dist.barrier()
            dist.destroy_process_group()
        if __name__ == "__main__":
            print("launching")
            mp.spawn(work, (False,), nprocs=3)
            processes = [mp.Process(target=work, args=(rank, True)) for rank in range(3)]
            for process in processes:
                process.start()
        """,
    )
    ending = cli("run", "train.py")
    assert ending.out.count("launching") == 1
    assert ending.finding["world_size"] == 3
    assert 5 in ending.lines()


def test_an_error_on_every_rank_is_shown_once(cli):
    cli.script("raise ValueError('no such split')")
    ending = cli("run", "-n", 3, "train.py")
    assert ending.finding["kind"] == "crash"
    assert (ending.out + ending.err).count("Traceback") == 1


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("def broken(:", 2, "train.py:3: SyntaxError"),
        ("import not_installed", 2, "No module named 'not_installed'"),
        ("import ctypes; ctypes.string_at(0)", 1, "train.py:3"),
        slow("input('go on?')", 2, "train.py:3: the script waits for standard input"),
        slow("torch.empty(1 << 50)", 2, "train.py:3: out of memory"),
        slow("import argparse; argparse.ArgumentParser().error('needs --lr')", 1, "sys.exit(2)"),
        slow("import threading; (lock := threading.Lock()).acquire(); lock.acquire()", 3, "--patience"),
        slow("dist.group.WORLD.abort()", 3, "not simulated"),
        slow(
            "import threading\n"
            "if rank: dist.barrier()\n"
            "else: threading.Thread(target=dist.barrier).start(); "
            "threading.Event().wait(1); dist.recv(torch.ones(1), 1)",
            1,
            "rank 0 calls recv, but rank 1 exits",
        ),
    ],
)
def test_each_way_of_going_wrong_gets_its_message_and_status(cli, body, status, message):
    cli.script(body)
    ending = cli("run", "--patience", 10 if "--patience" in message else 600, "train.py")
    assert (ending.status, message in ending.out + ending.err) == (status, True), ending.out + ending.err


def test_a_missing_script_module_or_torch_is_bad_input(cli):
    assert "no script 'train.py'" in cli("run", "train.py").err
    assert "no module 'train'" in cli("run", "-m", "train").err
    cli.script("")
    cli.write("torch.py", "raise ImportError('not here')")
    cli.environment["HANGFUZZ_PYTHON"] = sys.executable  # A warm one has torch already.
    ending = cli("run", "train.py")
    assert (ending.status, "scripts need PyTorch" in ending.err) == (2, True)
    cli.write("torch.py", "__version__ = '1.13.1'")
    assert "has 1.13.1" in cli("run", "train.py").err


@pytest.mark.long
def test_a_script_that_never_joins_a_group_or_rejects_its_arguments_is_bad_input(cli):
    cli.write("train.py", "import argparse; argparse.ArgumentParser().parse_args()")
    for arguments, message in (([], "init_process_group"), (["--lr"], "unrecognized arguments: --lr")):
        ending = cli("run", "train.py", *arguments)
        assert (ending.status, message in ending.err) == (2, True), ending.err


@pytest.mark.long
@pytest.mark.parametrize("variable", ["RANK", "SLURM_PROCID"])
def test_a_library_that_reads_its_rank_on_import_sees_the_right_one(cli, variable):
    cli.write("site-packages/ranked.py", f"import os\nRANK = os.environ.get('{variable}')")
    cli.environment["PYTHONPATH"] = str(cli.folder / "site-packages")
    cli.script(f"import ranked\nassert ranked.RANK == os.environ['{variable}'] == str(rank)")
    cli("run", "train.py").assert_ok()


@pytest.mark.long
def test_a_job_that_could_train_alone_and_has_a_helper_process_is_started_as_ranks(cli):
    cli.write(
        "train.py",
        """
        import itertools, multiprocessing, os, sys, torch, torch.distributed as dist
        for _ in sys.argv[1:]: multiprocessing.Process(target=print).start()
        if "RANK" in os.environ: dist.init_process_group("gloo")
        for _ in range(2) if dist.is_initialized() else itertools.count():
            torch.nn.Linear(1, 1)(torch.ones(1)).backward()
        dist.barrier()
        """,
    )
    ending = cli("run", "--patience", 20, "train.py")
    ending.assert_ok()
    assert "was run as under torchrun" in ending.out


@pytest.mark.long
def test_ranks_that_a_subclass_of_process_starts_are_inconclusive(cli):
    cli.write(
        "train.py",
        """
        import multiprocessing, torch.distributed as dist
        class Worker(multiprocessing.Process):
            def run(self):
                dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=int(self.name), world_size=2)
        for rank in "01": Worker(name=rank).start()
        """,
    )
    ending = cli("run", "train.py")
    assert ending.status == 3 and "a process that a rank has forked" in ending.out, ending.out + ending.err


@pytest.mark.long
@pytest.mark.parametrize(
    ("before", "start", "options"),
    [
        ("", "mp.spawn(work, nprocs=2)", ["-n", 2, "--no-sandbox"]),
        ("", "mp.spawn(work, nprocs=2)", []),
        ("def begin(rank): mp.Process(target=work, args=(rank,)).start()", "begin(0); begin(1)", []),
    ],
)
def test_a_script_that_reads_its_rank_may_train_before_it_starts_its_ranks(cli, before, start, options):
    cli.write(
        "train.py",
        f"""
        import os, torch, torch.distributed as dist, torch.multiprocessing as mp
        {before}
        def work(rank):
            dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
            dist.barrier()
            print("rank", rank, "met the other")
        if __name__ == "__main__":
            print("launched" if "RANK" in os.environ else "alone")
            os.mkdir("out")
            torch.nn.Linear(1, 1)(torch.ones(1)).backward()
            {start}
        """,
    )
    result = cli("run", *options, "train.py")
    result.assert_ok()
    assert result.out.count("alone") == 1 and "launched" not in result.out
    assert "rank 0 met the other" in result.out


def test_a_library_that_loads_only_after_the_script_has_prepared_the_way_is_whole(cli):
    (cli.folder / "site-packages").mkdir()
    cli.write("site-packages/picky/__init__.py", "import sys, picky.part\nsys.is_prepared")
    cli.write("site-packages/picky/part.py", "VALUE = 1")
    cli.environment["PYTHONPATH"] = str(cli.folder / "site-packages")
    cli.script("sys.is_prepared = True\nimport picky\nassert picky.part.VALUE")
    cli("run", "train.py").assert_ok()


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_killing_hangfuzz_leaves_no_process(cli):
    cli.script(f"""
        import subprocess, threading
        stray = subprocess.Popen([{shutil.which("sleep")!r}, "1000"], start_new_session=True)
        print(os.getpid(), os.getppid(), stray.pid, flush=True)
        (lock := threading.Lock()).acquire(), lock.acquire()
        """)
    with cli.start("run", "train.py", stdout=subprocess.PIPE) as hangfuzz:
        processes = hangfuzz.stdout.readline().split()
        assert len(processes) == 3 and all(map(is_alive, processes))
        os.kill(hangfuzz.pid, signal.SIGKILL)
    deadline = time.monotonic() + 120
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_alive, processes))


@pytest.mark.long
def test_more_gpus_than_torch_can_number_are_spread_over_nodes(cli):
    cli.script("""
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        total = torch.ones(1, device="cuda")
        dist.all_reduce(total, group=dist.new_group(backend="nccl"))
        assert (total.item(), torch.cuda.device_count()) == (130, 5)
        """)
    cli("run", "-n", 130, "train.py").assert_ok()


def test_a_fault_of_hangfuzz_is_not_blamed_on_the_script(cli):
    cli.script("sys.modules['hangfuzz._rank.payloads']._ALIGNMENT = None; dist.all_reduce(torch.ones(1))")
    ending = cli("run", "--backend", "gloo", "train.py")
    assert ending.status == 3
    assert "hangfuzz itself failed: TypeError" in ending.out and "(at _rank/payloads.py:" in ending.out
