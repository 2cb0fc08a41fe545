"""Pythons with other releases of some libraries, each in the build folder and on top of this one."""

import hashlib
import site
import subprocess
import sys

from checkout import BUILD

NO_TRACKERS = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled"}


def python_with(*pip_words):
    digest = hashlib.sha256(" ".join([sys.executable, *pip_words]).encode()).hexdigest()[:8]
    folder = BUILD / "environments" / digest
    python = folder / "bin/python"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", folder], check=True)
        (own,) = folder.glob("lib/python*/site-packages")
        (own / "base.pth").write_text("\n".join(site.getsitepackages()))
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *pip_words], check=True)
        (folder / "installed").touch()
    return str(python)
