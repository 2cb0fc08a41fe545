"""JUnit, SARIF, GitHub annotations, Perfetto traces, and `hangfuzz report`."""

import itertools
import json
import os
import pty
import subprocess
import xml.etree.ElementTree as ET
from urllib.parse import unquote

import nccl_dumps as nccl
import pytest

HOSTILE = "<script>alert(1)</script>\"'&]]>\x1b[2J%0A{0}"
FILES = ["--junit", "junit.xml", "--sarif", "out.sarif", "--html", "page.html", "--perfetto", "trace.json"]


def contents(folder):
    return {name: (folder / name).read_text(encoding="utf-8") for name in FILES[1::2]}


@pytest.fixture
def repository(tmp_path):
    """Dumps whose lines are in a repository's `src/my train.py`."""
    source = tmp_path / "repository/src/my train.py"
    source.parent.mkdir(parents=True)
    (tmp_path / "repository/.git").mkdir()
    source.write_text("\n" * 19 + "dist.all_reduce(gradients)\ndist.barrier()\n")
    nccl.write(nccl.disagreeing_job(4, file=str(source)), tmp_path / "dumps")
    return source


def test_sarif_puts_the_finding_on_the_line_of_the_fewest_ranks(cli, tmp_path, repository):
    def result():
        cli("diagnose", "dumps", *FILES)
        return json.loads(contents(tmp_path)["out.sarif"])["runs"][0]["results"][0]

    first = result()
    place = first["locations"][0]["physicalLocation"]
    assert (first["ruleId"], place["artifactLocation"]["uri"], place["region"]["startLine"]) == (
        "mismatch",
        "src/my%20train.py",
        21,
    )
    assert first["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 20

    repository.write_text("\n" + repository.read_text())
    ranks = nccl.job(4)
    for rank in ranks:
        last = rank.rank == 3
        rank.call(
            "all_reduce_barrier" if last else "all_reduce",
            state="scheduled",
            line=21 + last,
            file=str(repository),
        )
    nccl.write(ranks, tmp_path / "dumps")
    assert result()["partialFingerprints"] == first["partialFingerprints"]
    # Services remember it, so no release may change it.
    assert first["partialFingerprints"] == {"hangfuzzFinding/v1": "bc5c1db128e19656"}


def test_a_sarif_result_has_a_location_when_no_line_is_known(cli, tmp_path):
    nccl.write(nccl.disagreeing_job(2), tmp_path / "dumps", form="json")
    cli("diagnose", "dumps", *FILES)
    (result,) = json.loads(contents(tmp_path)["out.sarif"])["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "dumps"


@pytest.mark.usefixtures("repository")
def test_github_annotates_both_lines(cli):
    commands = [
        line for line in cli("diagnose", "dumps", "--github").text.splitlines() if line.startswith("::")
    ]
    assert [command.split(",title=")[0] for command in commands] == [
        "::error file=src/my train.py,line=21",
        "::notice file=src/my train.py,line=20",
    ]


def test_a_suite_fails_only_what_was_not_expected(cli, tmp_path):
    cli(
        "suite",
        "--runs",
        "1",
        "--github",
        *FILES,
        "rank0-eval-ddp",
        "rank0-eval-ddp-fixed",
        "amp-skipped-step",
    )
    suite = ET.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("3", "1", "0")
    assert [case.get("name") for case in suite.iter("testcase") if case.find("failure") is not None] == [
        "amp-skipped-step"
    ]
    run = json.loads(contents(tmp_path)["out.sarif"])["runs"][0]
    assert run["results"] == []
    assert not run["invocations"][0]["executionSuccessful"]
    again = cli("report", "result.json")
    assert again.status == 1
    assert again.text.endswith("2 passed, 1 failed\n")


def test_an_inconclusive_result_is_an_error_in_junit(cli, tmp_path):
    nccl.write(nccl.job(2)[:1], tmp_path / "dumps")
    assert cli("diagnose", "dumps", *FILES).status == 3
    assert ET.parse(tmp_path / "junit.xml").find(".//testcase/error").get("type") == "inconclusive"


def test_what_was_not_checked_shows_in_every_form_of_a_clean_result(cli, tmp_path):
    (tmp_path / "train.py").write_text("if stop:\n    dist.barrier()\n")
    result = cli("run", "all-reduce-loop").result | {"cut": ["after 5 <steps>"]}
    result["coverage"]["never_run"] = [{"site": "train.py:2", "holds": "a collective"}]
    (tmp_path / "clean.json").write_text(json.dumps(result))
    outcome = cli("report", "clean.json", "--github", *FILES)
    files = contents(tmp_path)

    assert outcome.status == 0
    assert "::notice file=train.py,line=2," in outcome.text
    assert ET.fromstring(files["junit.xml"]).find(".//system-out").text.splitlines() == [
        "all-reduce-loop: cut: after 5 <steps>",
        "all-reduce-loop: train.py:2: never ran: a line with a collective",
    ]
    invocation = json.loads(files["out.sarif"])["runs"][0]["invocations"][0]
    assert invocation["executionSuccessful"]
    cut, line = invocation["toolExecutionNotifications"]
    assert "after 5 <steps>" in cut["message"]["text"]
    assert line["locations"][0]["physicalLocation"]["region"]["startLine"] == 2
    assert all(text in files["page.html"] for text in ["after 5 &#60;steps", "dist.barrier()"])


def test_perfetto_has_a_track_of_disjoint_slices_for_each_lane(cli, tmp_path):
    cli("run", "-n", "8", "rank0-eval-ddp", *FILES)
    events = json.loads(contents(tmp_path)["trace.json"])["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert list(tracks.values()) == ["rank 0, track", "ranks 1-7, track"]
    for track in tracks:
        slices = [event for event in events if event["ph"] == "X" and event["tid"] == track]
        assert all(
            0 < one["dur"] <= following["ts"] - one["ts"] for one, following in itertools.pairwise(slices)
        )
        assert sum(event["args"]["finding"] == "cause" for event in slices) == 1


def test_a_saved_result_gives_every_form_again_without_the_source(cli, tmp_path, repository):
    first = cli("diagnose", "dumps", *FILES)
    before = contents(tmp_path)
    repository.write_text("edited\n" * 30)
    again = cli("report", "result.json", *FILES)
    assert "dist.barrier()" in again.text
    assert (again.status, again.text, again.result) == (first.status, first.text, first.result)
    assert contents(tmp_path) | {"junit.xml": ""} == before | {"junit.xml": ""}  # It holds the time.


def test_hostile_text_stays_text(cli, tmp_path):
    source = tmp_path / "a,b:'<b>\x1b.py"
    source.write_bytes((HOSTILE.encode() + b"\xff\n") * 30)
    ranks = nccl.job(2)
    for rank in ranks:
        rank.join(HOSTILE + "\n::error::forged", [0, 1], "BYTES")
        rank.call(
            ["all_reduce", "broadcast"][rank.rank],
            group=HOSTILE + "\n::error::forged",
            state="scheduled",
            file=str(source),
        )
    for path in nccl.write(ranks, tmp_path / "dumps"):
        path.write_bytes(path.read_bytes().replace(b"BYTES", b"\xff\xc0\x00\xed\xa0"))
    outcome = cli("diagnose", "dumps", "--github", *FILES)
    files = contents(tmp_path)

    assert outcome.status == 1
    assert not any(character in text for text in [outcome.text, *files.values()] for character in "\x1b\0")
    assert [line.split(" ")[0] for line in outcome.text.splitlines() if line.lstrip().startswith("::")] == [
        "::error"
    ]
    assert "file=a%2Cb%3A'<b>" in outcome.text
    assert "<script>alert(1)</script>" in ET.fromstring(files["junit.xml"]).find(".//failure").text
    assert files["page.html"].count("<script>") == 1
    result = json.loads(files["out.sarif"])["runs"][0]["results"][0]
    assert unquote(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]) == source.name
    assert "{{0}}" in result["message"]["text"]
    assert json.loads(files["trace.json"])["traceEvents"]


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_unless_no_color(program, tmp_path, no_color, coloured):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run(
        [program, "run", "rank0-eval-ddp-fixed"], stdout=theirs, env=environment, cwd=tmp_path, check=True
    )
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)
