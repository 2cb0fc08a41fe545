"""What goes wrong around a job is not the job's fault, and costs no finding."""

import json
import os
import subprocess
import sys

import pytest
from checkout import PROGRAM


@pytest.fixture
def python():
    return sys.executable


def test_a_closed_pipe_is_no_crash_and_loses_no_report(cli):
    cli.script("""
        import subprocess
        for line in range(2000):
            print("." * 80)
            print("." * 80, file=sys.stderr)
        subprocess.run(["echo", "from a child"], check=True)
        if rank == 0:
            dist.barrier()
        """)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = cli.start("run", "--json", "result.json", "train.py", **pipes)
    process.stderr.close()
    assert process.stdout.readline() == "." * 80 + "\n"
    process.stdout.close()
    assert process.wait() == 1
    assert json.loads((cli.folder / "result.json").read_text())["verdict"] == "mismatch"


def test_a_search_outlives_its_warm_parent(cli):
    cli.script("""
        import hangfuzz, signal
        if rank == 0 and hangfuzz.vary("first", False):
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        if rank == 1 and hangfuzz.vary("second", False):
            sys.exit()
        dist.barrier()
        """)
    cli.environment["HANGFUZZ_SNAPSHOTS"] = "0"
    ending = cli("fuzz", "-n", 2, "--runs", 4, "--vary", "user", "train.py")
    assert ending.status == 1, ending.out + ending.err
    assert [found["kind"] for found in ending.result["findings"]] == ["mismatch"]
    assert "the Python process that starts the ranks has died" in json.dumps(ending.result)


def test_a_full_temporary_directory_is_inconclusive(cli, tmp_path_factory):
    small = tmp_path_factory.mktemp("small")
    on_small_disk = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=1m none {small} && "$@"', "sh"]
    if subprocess.run([*on_small_disk, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount a small disk")
    cli.script("""
        if rank == 0:
            try:
                torch.save(torch.zeros(1 << 20), "draft.pt")
            finally:
                os.remove("draft.pt")
        dist.barrier()
        """)
    ending = subprocess.run(
        [*on_small_disk, PROGRAM, "run", "train.py"],
        cwd=cli.folder,
        env=cli.environment | {"TMPDIR": os.fspath(small)},
        capture_output=True,
        text=True,
    )
    assert ending.returncode == 3, ending.stdout + ending.stderr
    assert "the temporary directory has no room" in ending.stdout
