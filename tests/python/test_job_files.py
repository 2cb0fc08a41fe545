"""A whole job in the sandbox: what its packages do to files, and what it is told about them."""

import os
import socket
import sys

import pytest
from test_sandbox import snapshot

PACKAGES = {
    "clears": """
        import logging, os, shutil
        logging.basicConfig(filename="train.log", level=logging.INFO, format="%(message)s")
        shutil.rmtree("latest", ignore_errors=True)
        os.makedirs("latest")
        """,
    "caches": """
        import os, tempfile
        cache = os.path.join(os.environ["ELSEWHERE"], "cache")
        os.makedirs(cache, exist_ok=True)
        with open(cache + "/index", "w") as file:
            file.write("made as it loaded;")
        scratch = tempfile.mkdtemp()
        """,
    "at_exit": """
        import atexit
        @atexit.register
        def sum_up():
            open("summary.txt", "w").write("simulated")
            print("summed up")
        """,
    "threaded": """
        import os, queue, threading
        work = queue.Queue()
        def serve():
            while True:
                with open(work.get(), "w") as file:
                    file.write("simulated")
                work.task_done()
        threading.Thread(target=serve, daemon=True).start()
        """,
    "phones_home": """
        import os, subprocess
        subprocess.run(["bash", "-c", "echo > /dev/tcp/" + os.environ["http_proxy"].replace(":", "/")])
        """,
    "late": """
        import os
        open(os.path.join(os.environ["ELSEWHERE"], "notes.txt"), "w").close()
        open("late.txt", "w").close()
        """,
}


@pytest.fixture
def elsewhere(cli, tmp_path_factory):
    """A folder of the user's beside the job's, with the installed packages."""
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "notes.txt").write_text("real")
    for name, code in PACKAGES.items():
        cli.write(folder / f"site-packages/{name}.py", code)
    cli.environment |= {"ELSEWHERE": str(folder), "PYTHONPATH": str(folder / "site-packages")}
    return folder


def files_in(folder):
    """All but hangfuzz's own."""
    own = {folder, folder / "result.json"}
    return {
        path: time
        for path, time in snapshot(folder).items()
        if path not in own and ".hangfuzz" not in path.parts
    }


@pytest.fixture
def python():
    return sys.executable


@pytest.mark.long
def test_packages_that_write_as_they_load_or_at_exit_change_no_file(cli, elsewhere):
    for name in ("train.log", "latest/model.pt", "summary.txt"):
        cli.write(name, "real\n")
    cli.write(
        "profile.py", "open('summary.txt', 'w').close()\nrun = runctx = _Utils = lambda: 0"
    )  # Torch's import.
    cli.script("""
        import logging, hangfuzz, psutil, clears, caches, at_exit
        if hangfuzz.vary("memory", False):  # A `Process` and a set, in a script that starts no ranks.
            print({psutil.Process()})
        dist.barrier()
        assert os.listdir("latest") == [] and os.listdir(caches.scratch) == []
        assert sorted(os.listdir(os.environ["ELSEWHERE"])) == ["cache", "notes.txt", "site-packages"]
        dist.barrier()
        logging.info("rank")
        print("rank", end=";", file=open(caches.cache + "/index", "a"))
        open(f"{caches.scratch}/{rank}", "w").close()
        dist.barrier()
        assert open("train.log").read() == "real\\n" + "rank\\n" * 2
        assert open(caches.cache + "/index").read() == "made as it loaded;rank;rank;"
        if hangfuzz.vary("nothing", 0, 0, 100):
            pass
        """)
    before = files_in(cli.folder), snapshot(elsewhere)
    ran = cli("run", "-n", 2, "train.py")
    ran.assert_ok()
    assert ran.out.count("summed up") == 2
    searched = cli("fuzz", "-n", 2, "--runs", 7, "--no-vary", "restart,hash", "train.py")
    searched.assert_ok()
    assert searched.result["runs"] == 7
    assert (files_in(cli.folder), snapshot(elsewhere)) == before


def test_threads_programs_and_late_imports_of_packages_are_in_the_sandbox(cli, elsewhere):
    cli.write("late.txt", "real")
    cli.script("""
        import hangfuzz, threaded, phones_home
        def main():
            assert open("late.txt").read() == open(os.environ["ELSEWHERE"] + "/notes.txt").read() == "real"
            dist.barrier()
            import late
            threaded.work.put("train.py")
            threaded.work.join()
            hangfuzz.vary("nothing", 0, 0, 100)
        main()
        """)
    before = files_in(cli.folder), snapshot(elsewhere)
    with socket.create_server(("127.0.0.1", 0)) as proxy:  # It stands for the world outside.
        cli.environment["http_proxy"] = f"127.0.0.1:{proxy.getsockname()[1]}"
        cli("fuzz", "-n", 2, "--runs", 4, "--no-vary", "restart", "--patience", 60, "train.py").assert_ok()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert (files_in(cli.folder), snapshot(elsewhere)) == before


def test_file_times_follow_the_virtual_clock(cli):
    cli.write("old.pt", "real")
    cli.write("ancient.pt", "real")
    os.utime(cli.folder / "ancient.pt", (5, 7))
    cli.script("""
        import pathlib, shutil, subprocess
        def age(file):
            return round(time.time() - os.stat(file).st_mtime, 2)
        began = time.time()
        if rank == 0:
            log = open("log", "w", buffering=1)
            open("first", "w").write("x")
            assert time.time() + 1e-5 >= os.path.getmtime("first")  # The ranks' clocks differ a little.
            for name in "cab":
                torch.save(1, name)
            assert sorted("abc", key=os.path.getmtime) == sorted("abc", key=os.path.getctime) == list("cab")
            assert os.path.getmtime("old.pt") < began <= os.path.getmtime("c")
            assert os.stat("ancient.pt")[7:9] == (5, 7)
            time.sleep(10)
            print(file=log)
            time.sleep(20)
            assert (age("log"), age(log.fileno()), age("a"), age(".")) == (20, 20, 30, 30)
            print(file=log)
            assert age(log.fileno()) == 0
            torch.ones(1, requires_grad=True).sum().backward()  # A step takes a second.
            shutil.copy2("a", "copy")
            pathlib.Path("a").touch()
            assert (age("log"), age("a"), age("copy")) == (1, 0, 31)
            os.utime(log.fileno(), (3, 4))
            time.sleep(5)
            assert os.stat("log")[7:9] == (3, 4)
            assert int(subprocess.check_output(["stat", "-c", "%Y", "a"])) == int(os.path.getmtime("a"))
        dist.barrier()
        assert os.path.getmtime("a") > began
        """)
    cli("run", "-n", 2, "train.py").assert_ok()
