import json
import subprocess
import sys
from dataclasses import dataclass

import pytest
from checkout import PROGRAM


@dataclass
class Outcome:
    status: int
    text: str
    errors: str
    result: dict | None

    @property
    def finding(self):
        assert self.status == 1, self.text + self.errors
        return self.result["findings"][0]

    @property
    def cause(self):
        return [(side["ranks"], side["op"]) for side in self.finding["cause"]]

    @property
    def notes(self):
        return " ".join(self.result["notes"])


@pytest.fixture(scope="session")
def program():
    return PROGRAM


@pytest.fixture
def cli(program, tmp_path, monkeypatch):
    """Runs a command in an empty folder, with `--json result.json`."""
    monkeypatch.setenv("HANGFUZZ_PYTHON", sys.executable)

    def run(command, *arguments):
        saved = tmp_path / ("again.json" if command == "report" else "result.json")
        saved.unlink(missing_ok=True)
        words = [program, command, "--json", saved, *arguments]
        done = subprocess.run(
            words, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=600, check=False
        )
        result = json.loads(saved.read_text(encoding="utf-8")) if saved.exists() else None
        return Outcome(done.returncode, done.stdout, done.stderr, result)

    return run
