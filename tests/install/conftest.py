import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from checkout import ROOT

# Covers the folders before `--`. The environment that holds torch may be inside one, and is put back.
HIDE = """
environment=$1 shelf=$2; shift 2
mount --bind "$environment" "$shelf"
while [ "$1" != -- ]; do mount -t tmpfs hidden "$1"; shift; done; shift
mkdir -p "$environment"; mount --bind "$shelf" "$environment"
exec env "$@"
"""
# What reaches the package index, and what the user has chosen for builds.
PASSED_ON = re.compile(r"HOME|PIP_.*|SSL_.*|CCACHE_.*|CMAKE_BUILD_PARALLEL_LEVEL|.*_proxy", re.IGNORECASE)


class Room:
    """An empty folder from which neither the checkout nor the CUDA Toolkit can be seen."""

    def __init__(self, top):
        self.top = top
        self.folder = top / "work"
        self.folder.mkdir()
        (top / "tmp").mkdir()
        (top / "shelf").mkdir()
        self.hidden = {ROOT, *(path.resolve() for path in Path("/usr/local").glob("cuda*"))}
        self.environment = {name: value for name, value in os.environ.items() if PASSED_ON.fullmatch(name)}
        # With relative paths, and one name for the build folder, all ways of building share ccache's hits.
        self.environment |= {"CCACHE_BASEDIR": top, "SKBUILD_BUILD_DIR": "build", "TMPDIR": top / "tmp"}
        self.environment |= {"PATH": "/usr/bin:/bin", "PIP_NO_CACHE_DIR": "1"}

    def snapshot(self):
        """A Git repository of the working tree."""
        subprocess.run([ROOT / "scripts/snapshot", self.top / "hangfuzz"], check=True)
        return self.top / "hangfuzz"

    def __call__(self, *command, status=0, **environment):
        hide = ["sh", "-ec", HIDE, "hide", Path(sys.prefix).resolve(), self.top / "shelf", *self.hidden, "--"]
        settings = [f"{name}={value}" for name, value in (self.environment | environment).items()]
        done = subprocess.run(
            ["unshare", "--map-root-user", "--mount", *hide, "-i", *settings, *command],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return " ".join(done.stdout.split())


@pytest.fixture(scope="session")
def new_room(tmp_path_factory):
    return lambda: Room(tmp_path_factory.mktemp("room"))


@pytest.fixture
def room(new_room):
    return new_room()
