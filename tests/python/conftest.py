import json
import os
import subprocess
import textwrap
from dataclasses import dataclass

import pytest
from checkout import PROGRAM
from warm_python import warm_python

JOIN = """\
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo"); rank = dist.get_rank()
"""


@dataclass
class Ending:
    status: int
    out: str
    err: str
    result: dict

    @property
    def finding(self):
        assert self.status == 1, self.out + self.err
        return self.result["findings"][0]

    def lines(self, file="train.py", fields=("cause", "stuck")):
        """The lines of the file that any finding names."""
        calls = [call for found in self.result["findings"] for name in fields for call in found.get(name, ())]
        places = [(call.get("site") or "").rpartition(":") for call in calls]
        return {int(line) for path, _, line in places if path.endswith(file)}

    def assert_ok(self):
        assert (self.status, self.result.get("verdict")) == (0, "ok"), self.out + self.err


class Workspace:
    """A user's folder, and the command line in it."""

    def __init__(self, folder, python):
        self.folder = folder
        self.environment = {"HANGFUZZ_PYTHON": python, **os.environ}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def script(self, text):
        """Writes train.py. Its first two lines join a Gloo group and set `rank`."""
        self.write("train.py", JOIN + textwrap.dedent(text).lstrip("\n"))

    def start(self, *words, **options):
        return subprocess.Popen(
            [PROGRAM, *words], cwd=self.folder, env=self.environment, text=True, **options
        )

    def __call__(self, command, *words, typed=""):
        result = self.folder / "result.json"
        result.unlink(missing_ok=True)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.start(command, "--json", result.name, *map(str, words), **pipes)
        out, err = process.communicate(typed)
        return Ending(process.returncode, out, err, json.loads(result.read_text()) if result.exists() else {})


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """A module whose tests are about the processes themselves overrides this with `sys.executable`."""
    with warm_python(tmp_path_factory.mktemp("python")) as program:
        yield program


@pytest.fixture
def cli(tmp_path, python):
    return Workspace(tmp_path, python)
