"""The wheel, the sdist and a Git URL, each into a new environment."""

import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from checkout import ROOT

pytestmark = pytest.mark.long

PYTHON = Path(sys.executable).resolve()
USERS_TEST = """
def test_job(assert_no_findings):
    assert_no_findings("train.py", runs=2, options=["--no-vary", "nan"])
"""


@pytest.fixture(scope="module")
def dist(new_room):
    room = new_room()
    source = room.snapshot()
    room(source / "scripts/build-dist", PYTHON=PYTHON)
    return source / "dist"


def only(paths):
    [path] = paths
    return path


def install(room, *what, **environment):
    """Leaves the room with the new environment's commands alone, so with no compiler."""
    commands = room.top / "environment/bin"
    room(PYTHON, "-m", "venv", commands.parent)
    room(commands / "pip", "install", *what, **environment)
    room.environment["PATH"] = commands


def lend_torch(room):
    packages = only(room.top.glob("environment/lib/*/site-packages"))
    (packages / "lent.pth").write_text(str(Path(sysconfig.get_path("platlib")).resolve()))


def do_the_main_job(room):
    assert "loss.backward();" in room("hangfuzz", "fuzz", "dataloader-reload", status=1)
    room("hangfuzz", "fuzz", "dataloader-reload-fixed")
    shutil.copy(ROOT / "tests/support/train.py", room.folder)
    assert "scripts need PyTorch" in room("hangfuzz", "run", "train.py", status=2)

    lend_torch(room)
    report = room("hangfuzz", "fuzz", "--vary", "nan", "--runs", "3", "train.py", status=1)
    assert "loss.backward()" in report and "dist.barrier()" in report
    room(*re.search(r"replay: (\S+) (replay) (\S+)", report).groups(), status=1)


def test_the_wheel_needs_only_the_systems_own_libraries(dist, tmp_path):
    wheel = only(dist.glob("hangfuzz-*-py3-none-manylinux_*.whl"))
    audit = subprocess.check_output([dist.parent / ".venv-dist/bin/auditwheel", "show", wheel], text=True)
    assert 'consistent with the following platform tag: "manylinux_' in " ".join(audit.split())

    with zipfile.ZipFile(wheel) as archive:
        program = archive.extract("hangfuzz/bin/hangfuzz", tmp_path)
        notices = {Path(name).stem: archive.read(name) for name in archive.namelist() if "/licenses/" in name}
    dynamic = subprocess.check_output(["readelf", "--dynamic", program], text=True)
    assert set(re.findall(r"\[lib(\S+?)\.so", dynamic)) <= {"c", "m", "dl", "pthread", "gcc_s", "stdc++"}
    assert "PATH" not in dynamic
    for name in ("LICENSE", "cli11", "fmt", "nlohmann-json", "rapidcheck", "tomlplusplus"):
        assert b"copyright" in notices[name].lower()


def test_from_the_wheel(room, dist):
    room.hidden |= {dist.parent, Path("/usr/include")}
    install(room, "--no-index", shutil.copy(only(dist.glob("*.whl")), room.top), PATH="/nonexistent")
    do_the_main_job(room)

    (room.folder / "test_job.py").write_text(USERS_TEST)
    assert "1 passed" in room("python", "-m", "pytest")
    room("hangfuzz", "real", "--backend", "gloo", "train.py")
    assert "not installed" in room("hangfuzz", "real", "--backend", "gloo", "all-reduce-loop", status=3)
    found = room("hangfuzz", "doctor")
    assert "yes Run and fuzz PyTorch scripts" in found and "no Gloo module" in found


def test_from_the_sdist(room, dist):
    room.hidden.add(dist.parent)
    install(room, shutil.copy(only(dist.glob("*.tar.gz")), room.top))
    do_the_main_job(room)


def test_from_a_git_url(room):
    source = room.snapshot()
    install(room, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    do_the_main_job(room)
