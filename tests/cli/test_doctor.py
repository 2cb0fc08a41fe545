import os
import re
import subprocess
import sys

from checkout import BUILD

SCRIPTS = "Run and fuzz PyTorch scripts"


def doctor(**environment):
    """Each line's answer and detail, by its subject."""
    text = subprocess.check_output(
        [BUILD / "bin/hangfuzz", "doctor"], env=os.environ | environment, text=True
    )
    rows = re.findall(r"^  (yes|no) +(.+?)(?:(?:  +|; it needs: )(.*))?$", text, re.MULTILINE)
    return {subject: (answer == "yes", detail) for answer, subject, detail in rows}


def test_a_full_installation_allows_scripts_and_real_gloo():
    found = doctor(HANGFUZZ_PYTHON=sys.executable)
    assert sys.executable in found["Python"][1]
    for subject in ("PyTorch", "file sandbox", "Gloo module", "NCCL module", "torchrun", "mpirun", SCRIPTS):
        assert found[subject][0], found
    assert found["`real` for a C++ loop, on NCCL"][0] == found["GPUs"][0]


def test_what_is_missing_or_broken_is_named(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '1.13.1'")
    (tmp_path / "libhangfuzz_gloo.so").write_text("not a library")
    found = doctor(
        HANGFUZZ_PYTHON=sys.executable, PYTHONPATH=tmp_path, HANGFUZZ_MODULE_PATH=tmp_path, PATH=""
    )
    assert not found["PyTorch"][0] and "1.13.1" in found["PyTorch"][1]
    assert not found["Gloo module"][0] and "cannot be loaded" in found["Gloo module"][1]
    assert not found["mpirun"][0]
    assert found[SCRIPTS] == (False, "PyTorch")

    found = doctor(HANGFUZZ_PYTHON="no-such-python", HANGFUZZ_MODULE_PATH=tmp_path)
    assert not found["Python"][0] and "no-such-python" in found["Python"][1]
