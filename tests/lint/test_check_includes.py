import shutil
import subprocess
import sys

import pytest
from checkout import ROOT


@pytest.mark.parametrize(
    ("source", "included", "complaint"),
    [
        ("sim/a.cpp", '"hangfuzz/loop/rank.hpp"', None),
        ("cli/a.cpp", '"hangfuzz/sandbox/paths.hpp"', None),
        ("trace/a.cpp", "<fmt/core.h>", None),
        (
            "reports/html/a.cpp",
            '"hangfuzz/loop/rank.hpp"',
            "reports/html/a.cpp:1: reports/ may not include loop/",
        ),
        ("trace/a.hpp", "<hangfuzz/hangfuzz.hpp>", "trace/ may not include loop/"),
        ("real/a.cpp", '"hangfuzz/sandbox/paths.hpp"', "real/ may not include sandbox/"),
        ("loop/a.cpp", '"../sim/engine.hpp"', "loop/ may not include sim/"),
        ("loop/a.cpp", '"hangfuzz/loop/../sim/engine.hpp"', "loop/ may not include sim/"),
        ("extras/a.cpp", "<vector>", "extras/ has C++ code, and no row"),
    ],
)
def test_includes_are_held_to_the_table(tmp_path, source, included, complaint):
    for name, text in ((source, f"#include {included}\n"), ("sim/engine.hpp", "")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    command = [sys.executable, ROOT / "scripts/check_includes.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == (1 if complaint else 0)
    assert (complaint or "") in done.stderr
