"""What a result says of itself, and what is refused before any search."""

import json
import subprocess

import pytest
from checkout import PROGRAM


@pytest.fixture
def hangfuzz(tmp_path):
    return lambda *words: subprocess.run([PROGRAM, *words], cwd=tmp_path, capture_output=True, text=True)


def test_the_version_and_the_keys_last_through_report_and_merge(hangfuzz, tmp_path):
    def read(name):
        result = json.loads((tmp_path / name).read_text())
        return result["version"], [finding["key"] for finding in result["findings"]]

    search = ["fuzz", "--runs", "300", "amp-skipped-step", "--json"]
    hangfuzz(*search, "whole.json")
    version, keys = read("whole.json")
    assert version == hangfuzz("--version").stdout.split()[1]
    assert {key.partition("-")[0] for key in keys} == {"hang", "mismatch", "divergence"}
    for shard in "01":
        hangfuzz(*search, f"{shard}.json", "--shard", f"{shard}/2")
    hangfuzz("merge", "--json", "merged.json", "0.json", "1.json")

    older = json.loads((tmp_path / "whole.json").read_text())
    del older["version"], older["findings"][0]["key"]
    (tmp_path / "older.json").write_text(json.dumps(older))
    hangfuzz("report", "--json", "again.json", "older.json")
    assert read("merged.json") == read("again.json") == (version, keys)


@pytest.mark.parametrize("command", ["fuzz", "suite"])
def test_what_is_untried_is_on_the_line_of_the_verdict(hangfuzz, tmp_path, command):
    done = hangfuzz(command, "--runs", "1", "--json", "r.json", "amp-skipped-step-fixed")
    (line,) = [line for line in done.stdout.splitlines() if "untried: " in line]
    assert line.split()[0] in ("ok:", "pass") and "amp" in line.partition("untried: ")[2]
    document = json.loads((tmp_path / "r.json").read_text())
    assert "version" in document
    assert {"amp", "amp.overflow"} <= set(document.get("results", [document])[0]["coverage"]["untried"])


@pytest.mark.parametrize("command", ["fuzz", "suite", "report", "merge"])
def test_the_coverage_table_is_offered_and_printed_only_on_request(hangfuzz, command):
    search = ["--runs", "300", "amp-skipped-step-fixed"]
    for shard in "01":
        hangfuzz("fuzz", "--shard", f"{shard}/2", "--json", f"{shard}.json", *search)
    words = {"report": ["0.json"], "merge": ["0.json", "1.json"]}.get(command, search)
    brief, full = hangfuzz(command, *words), hangfuzz(command, "--coverage", *words)
    assert (brief.returncode, full.returncode) == (0, 0)
    assert "--coverage" in brief.stdout and "runs varied" not in brief.stdout
    assert len(brief.stdout.splitlines()) < 10
    assert "runs varied" in full.stdout


@pytest.mark.parametrize(
    "flag", ["--json", "--html", "--junit", "--sarif", "--perfetto", "--dumps", "--cases"]
)
def test_an_unwritable_output_is_refused_before_the_search(hangfuzz, tmp_path, flag):
    for name in ("old", "file"):
        (tmp_path / name).write_text("old")
    other = "--html" if flag == "--json" else "--json"
    for path in ["file/below", "/proc/missing/below", "file" if flag in ("--dumps", "--cases") else "."]:
        done = hangfuzz("fuzz", "--runs", "50", other, "old", flag, path, "amp-skipped-step")
        assert (done.returncode, done.stdout) == (2, "")
        assert f"cannot write '{path}'" in done.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old": "old", "file": "old"}
