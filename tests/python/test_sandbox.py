"""A run may do anything to files, and the user's stay as they were."""

import os
import runpy
import stat
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from checkout import BIN, ROOT

HOST = BIN / "sandbox_host"
RANDOM_OPERATIONS = Path(__file__).parents[1] / "sandbox" / "random_operations.py"
ENTER = f"""import sys; sys.path.insert(0, {str(ROOT / "python")!r})
from hangfuzz._rank import current; from hangfuzz._sandbox import Sandbox; current().part(Sandbox).enter()
"""


def snapshot(folder):
    """Any change to a file, even of its mode or link count, moves its ctime."""
    return {path: path.lstat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


class Project:
    def __init__(self, folder):
        self.files, self.temporary = folder / "files", folder / "tmp"
        self.files.mkdir()
        self.temporary.mkdir()

    def start(self, code, *arguments, runs=1, wrapper=(), **options):
        command = [*wrapper, HOST, str(runs), sys.executable, "-c", ENTER + textwrap.dedent(code), *arguments]
        environment = {**os.environ, "TMPDIR": str(self.temporary), "HOME": str(self.files)}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        return subprocess.Popen(command, cwd=self.files, env=environment, **options)

    def run(self, *arguments, status=0, **options):
        """Runs code in the sandbox, and checks that it left no trace."""
        before = snapshot(self.files)
        process = self.start(*arguments, **options)
        output, errors = process.communicate()
        assert process.returncode == status, errors
        assert snapshot(self.files) == before
        assert list(self.temporary.iterdir()) == []
        return errors if status else output


@pytest.fixture
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("box"))  # A short path, since a socket's must be.
    (project.files / "best").mkdir()
    (project.files / "best/model.pt").write_text("three weeks of training")
    return project


@pytest.mark.parametrize("count", [30, pytest.param(1000, marks=pytest.mark.long)])
def test_random_operations_behave_as_on_the_real_file_system(project, count):
    seeds = list(map(str, range(count)))
    plant = runpy.run_path(str(RANDOM_OPERATIONS))["plant"]
    for seed in seeds:
        plant(project.files / seed)
    inside = project.run(
        f"import runpy; runpy.run_path({str(RANDOM_OPERATIONS)!r}, run_name='__main__')", *seeds
    )
    outside = subprocess.check_output(
        [sys.executable, RANDOM_OPERATIONS, *seeds], cwd=project.files, text=True
    )
    assert inside.splitlines() == outside.splitlines()


def test_a_run_never_sees_an_earlier_one(project):
    code = """
        import os
        print(open("best/model.pt").read(), os.listdir())
        open(os.path.expanduser("~/best/model.pt"), "w").write("simulated")
        os.rename("best", "old")
        """
    assert project.run(code, runs=2) == "three weeks of training ['best']\n" * 2


def test_other_programs_share_the_runs_view(project):
    code = """
        import os
        os.makedirs("outputs/today")
        os.chdir("outputs/today")
        os.system("cp -a ../../best . && rm -r ../../best && cd best && echo ! >> model.pt")
        print(open("best/model.pt").read(), os.listdir("../.."))
        """
    assert project.run(code) == "three weeks of training!\n ['outputs']\n"


def test_a_child_stays_where_it_was_when_its_parent_moves(project):
    code = """
        import os
        os.mkdir("new")
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.read(reader, 1)
            print(sorted(os.listdir()))
        else:
            os.chdir("new")
            os.write(writer, b"go")
            os.wait()
        """
    assert project.run(code) == "['best', 'new']\n"


def test_indirect_routes_to_a_file_are_covered(project):
    code = """
        import mmap, os
        os.symlink(os.path.abspath("best"), "link")
        descriptor = os.open("best/model.pt", os.O_RDONLY)
        for path in (f"/dev/fd/{descriptor}", "/proc/self/cwd/best/model.pt", "link/../best/model.pt"):
            open(path, "a").write("!")
        with open("best/model.pt", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[:5] = b"seven"
        open("/dev/null", "w").write("nothing")
        open("/dev/stdout", "w").write(open("best/model.pt").read())
        """
    assert project.run(code) == "seven weeks of training!!!"


def test_tar_extracts_a_link(project):
    (project.files / "best/latest").symlink_to("model.pt")
    code = """
        import os
        os.mkdir("copy")
        print(os.system("tar -cf best.tar best && tar -xpf best.tar -C copy"))
        print(open("copy/best/latest").read())
        """
    assert project.run(code) == "0\nthree weeks of training\n"


def test_the_working_directory_follows_a_rename(project):
    code = """
        import os
        os.chdir("best")
        os.rename("../best", "../old")
        print(os.path.basename(os.getcwd()), os.listdir())
        os.remove("model.pt")
        os.rmdir("../old")
        try:
            os.getcwd()
        except FileNotFoundError:
            print("gone")
        """
    assert project.run(code) == "old ['model.pt']\ngone\n"


def test_modes_and_times_read_back_as_set(project):
    code = """
        import os
        os.mkdir("new", 0o500)
        print(oct(os.stat("new").st_mode))
        for path in ("new", "best/model.pt", "best"):
            file = os.open(path, os.O_RDONLY)
            os.fchmod(file, 0o550)
            os.utime(file, (3, 4))
            print({(oct(seen.st_mode & 0o777), *seen[7:9]) for seen in (os.stat(path), os.fstat(file))})
        """
    assert project.run(code) == "0o40500\n" + "{('0o550', 3, 4)}\n" * 3


def test_locks_sockets_and_shared_memory_work_between_processes(project):
    code = """
        import multiprocessing as mp, socket, sqlite3
        from multiprocessing import shared_memory
        with mp.Manager() as manager, mp.Pool(1) as pool:
            shared = manager.list()
            pool.apply(shared.append, (1,))
            print(list(shared))
        with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
            server.bind("door")
            server.listen()
            client.connect("door")
            client.send(b"knock")
            print(server.accept()[0].recv(5))
        print(sqlite3.connect("runs.db").executescript("create table t(x)").execute("select 1").fetchall())
        print(shared_memory.SharedMemory(create=True, size=1).name)
        """
    *lines, memory = project.run(code).splitlines()
    assert lines == ["[1]", "b'knock'", "[(1,)]"]
    assert not Path("/dev/shm", memory).exists()


def test_native_writers_and_loader_workers(project):
    code = """
        import torch, safetensors.torch
        (batch,) = torch.utils.data.DataLoader([1, 2], 2, num_workers=1)
        torch.save(batch, "best/model.pt")
        safetensors.torch.save_file({"t": torch.load("best/model.pt")}, "best/model.pt")
        print(safetensors.torch.load_file("best/model.pt")["t"].tolist())
        """
    assert project.run(code) == "[1, 2]\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os; os.mkfifo('pipe')", "made a named pipe"),
        ("import os, shutil; os.execv(shutil.copy('/bin/true', './mine'), ['mine'])", "started a program"),
    ],
)
def test_what_cannot_be_served_is_refused_and_named(project, code, cause):
    assert f"unsupported: the run {cause}" in project.run(code, status=1)


def test_a_real_gpu_cannot_be_opened(project):
    try:
        os.mknod(project.files / "nvidia0", stat.S_IFCHR | 0o600, os.stat(os.devnull).st_rdev)
        open(project.files / "nvidia0", "w").close()
    except PermissionError:
        pytest.skip("this user cannot make a device file")
    assert "PermissionError" in project.run("open('nvidia0', 'w')", status=1)


def test_it_needs_no_privilege(project):
    powerless = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()
    code = """
        open("best/model.pt", "w").write("simulated")
        print(open("best/model.pt").read(), "CapEff:\\t0000000000000000" in open("/proc/self/status").read())
        """
    assert project.run(code, wrapper=powerless) == "simulated True\n"


def test_a_kernel_that_will_not_help_gets_a_refusal(project):
    # A process can have only one seccomp listener, so inside the sandbox there is none to be had.
    errors = project.run(f"import os; os.execv({str(HOST)!r}, ['host', '1', 'true'])", status=1)
    assert "cannot keep the run from changing your files: another program already has a seccomp" in errors
    assert "WSL2" in errors


def test_a_killed_supervisor_leaves_nothing_and_lets_nothing_through(project):
    code = """
        open("new", "w").write("simulated")
        print("written", flush=True)
        input()
        try:
            open("best/model.pt", "w")
        except OSError as error:
            print(error.strerror)
        """
    before = snapshot(project.files)
    host = project.start(code, stdin=subprocess.PIPE)
    assert host.stdout.readline() == "written\n"
    host.kill()
    host.wait()
    assert host.communicate("\n")[0] == "Function not implemented\n"
    deadline = time.monotonic() + 60
    while any(project.temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert list(project.temporary.iterdir()) == []
    assert snapshot(project.files) == before
