"""Runs the checks in simulated_gpus/ in a process of their own, since the GPUs cannot be uninstalled."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_simulated_gpus():
    checks = sorted(map(str, (HERE / "simulated_gpus").glob("check_*.py")))
    path = os.pathsep.join([str(HERE / "simulated_gpus"), str(HERE.parents[1] / "python")])
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "host", *checks],
        env={**os.environ, "PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
