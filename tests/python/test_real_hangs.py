"""The benchmark of reported hangs, and the example of a library's regression test."""

import os
import subprocess
import sys

import pytest
from checkout import BIN, ROOT
from environments import NO_TRACKERS, python_with

pytestmark = pytest.mark.long

BESIDE_TRANSFORMERS = [
    "tokenizers==0.22.1",
    "huggingface_hub==0.36.0",
    "accelerate==1.10.1",
    "datasets==4.1.1",
]


@pytest.mark.parametrize(("release", "hangs"), [("4.56.2", True), ("4.57.1", False)])
def test_the_example_fails_on_the_faulty_release_alone(tmp_path, release, hangs):
    python = python_with("--no-deps", f"transformers=={release}", *BESIDE_TRANSFORMERS)
    example = ROOT / "examples/regression-test/test_best_model.py"
    variables = {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "python")}
    # The environment below this one registers plugins that its older releases lack.
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "hangfuzz.pytest_plugin"}
    done = subprocess.run(
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", example],
        cwd=tmp_path,
        env=os.environ | NO_TRACKERS | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == hangs, done.stdout + done.stderr
    assert ("transformers/trainer.py:" in done.stdout and "error[" in done.stdout) == hangs


def test_the_score_of_a_hang_and_its_fix():
    command = [sys.executable, ROOT / "bench/real_hangs.py", "accelerate_log_in_order"]
    table = subprocess.check_output(command, text=True)
    assert "| accelerate 1.12.0 | run 1, " in table
    assert "| yes | 1.13.0: clean |" in table
    assert "All: 1 of 1 found" in table
