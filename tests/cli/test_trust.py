"""Files as people save them, files past the limits, strangers' files, and places that cannot be written."""

import json
import os
import re
import resource
import shlex
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from checkout import PROGRAM, ROOT

TESTS = ROOT / "tests"
SAMPLES = TESTS / "trace/formats"
CASE = (SAMPLES / "case-1.json").read_text()
DUMP = TESTS / "reports/gloo_2_14/extra_all_reduce"
MIB = 1 << 20


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANGFUZZ_PYTHON", sys.executable)


def hangfuzz(*words, caps=(), stdout=subprocess.PIPE, cwd=None):
    def set_caps():
        for name, most in caps:
            resource.setrlimit(name, (most, most))

    return subprocess.run(
        [PROGRAM, *words],
        stdout=stdout,
        stderr=subprocess.PIPE,
        cwd=cwd,
        text=True,
        preexec_fn=set_caps,
        timeout=600,
    )


def findings_of(command, path):
    done = hangfuzz(command, "--json", "out.json", path)
    assert done.returncode == 1, done.stderr
    return [finding | {"case": None} for finding in json.loads(Path("out.json").read_text())["findings"]]


def files_here():
    return sorted(str(path) for path in Path().rglob("*") if not path.is_dir())


@pytest.mark.parametrize(
    ("command", "sample", "shown"),
    [
        ("replay", "case-1.json", "error[mismatch]"),
        ("report", "result-1.json", "error[mismatch]"),
        ("report", "suite-1.json", "1 passed, 1 failed"),
        ("diagnose", "record-1.json", "rank 0 calls broadcast where rank 1 calls barrier"),
    ],
)
def test_a_sample_of_each_stored_format_opens(command, sample, shown):
    done = hangfuzz(command, "--html", "page.html", SAMPLES / sample)
    assert done.returncode == 1, done.stderr
    assert shown in done.stdout


@pytest.mark.parametrize(
    ("command", "clean"),
    [
        ("replay", SAMPLES / "case-1.json"),
        ("report", SAMPLES / "result-1.json"),
        ("diagnose", SAMPLES / "record-1.json"),
        ("diagnose", DUMP),
    ],
)
def test_files_saved_on_windows_give_the_same_findings(command, clean):
    folder = Path("résultats d'hier")
    folder.mkdir()
    for path in clean.glob("rank*") if clean.is_dir() else [clean]:
        text = json.dumps(json.loads(path.read_text()), indent="\t")
        saved = folder / f"{path.stem.upper()} (copy 2).JSON"
        saved.write_text(text + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert findings_of(command, folder if clean.is_dir() else saved) == findings_of(command, clean)


def test_a_search_starts_from_a_saved_case_whose_name_is_in_capitals():
    Path("cases").mkdir()
    Path("cases/OVERFLOW.JSON").write_text(CASE)
    assert hangfuzz("fuzz", "--runs", "1", "--cases", "none", "amp-skipped-step").returncode == 0
    assert hangfuzz("fuzz", "--runs", "1", "--cases", "cases", "amp-skipped-step").returncode == 1


def test_a_case_may_have_keys_and_names_in_other_letter_case():
    typed = CASE.replace('"format"', '"Format"').replace('"rank"', '"RANK"').replace("nccl", "NCCL")
    Path("case.json").write_text(typed)
    assert findings_of("replay", "case.json") == findings_of("replay", SAMPLES / "case-1.json")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format"', '"fromat"', "is 'fromat' meant"),
        ('"occurrence"', '"occurence"', "'occurence' is unknown; did you mean 'occurrence'"),
        ('"world_size"', '"world_size": 4, "world_size"', "'world_size' is given twice"),
        ('"world_size"', '"World_Size": 4, "world_size"', "'world_size' is given twice"),
        ('"world_size"', '"nodes": 0, "world_size"', "nodes"),
        ('"world_size"', '"parameters": {"stpes": "1"}, "world_size"', "stpes"),
        ('"world_size": 2', '"world_size": 2000000', "from 1 to 1048576"),
    ],
)
def test_a_mistake_in_a_case_is_named(old, new, cause):
    Path("case.json").write_text(CASE.replace(old, new))
    done = hangfuzz("replay", "case.json")
    assert done.returncode == 2
    assert cause in done.stderr


def many_keys():
    return "{" + ",".join(f'"{key}":0' for key in range(400_000)) + "}"


def many_choices():
    case = json.loads(CASE)
    return json.dumps(case | {"choices": case["choices"] * 10_001})


@pytest.mark.parametrize(
    ("command", "contents", "cause"),
    [
        ("replay", lambda: " " * 9 * MIB + CASE, "larger than the limit of 8 MiB"),
        ("replay", lambda: "[" * MIB, "nested deeper than the limit of 64"),
        ("replay", many_keys, "more keys than the limit of 1024"),
        ("replay", many_choices, "more choices than the limit of 10000"),
        ("report", lambda: "[" + "{}," * 17 * MIB + "0]", "more values than the limit"),
        ("report", many_keys, "more keys than the limit of 1024"),
        ("diagnose", lambda: '{"hangfuzz":"trace","trace":' + many_keys() + "}", "more keys than the limit"),
        ("diagnose", lambda: '{"entries":' + "[" * MIB, "nested deeper than the limit of 64"),
    ],
)
def test_a_file_past_a_limit_is_refused_within_a_cap_on_memory_and_time(command, contents, cause):
    path = Path("rank_0.json")
    path.write_text(contents())
    done = hangfuzz(command, path, caps=[(resource.RLIMIT_AS, 512 * MIB), (resource.RLIMIT_CPU, 20)])
    path.unlink()
    assert done.returncode == 2
    assert "'rank_0.json'" in done.stderr
    assert cause in done.stderr


def test_a_case_cannot_start_more_real_ranks_than_the_limit():
    Path("idle.py").write_text("not Python, so that no rank starts even if the limit is missed")
    case = json.loads(CASE) | {"target": "idle.py", "world_size": 257, "choices": []}
    Path("case.json").write_text(json.dumps(case))
    done = hangfuzz("replay", "--real", "case.json")
    assert done.returncode == 2
    assert "from 1 to 256 real ranks" in done.stderr


def test_an_endless_file_is_refused():
    done = hangfuzz("replay", "/dev/zero", caps=[(resource.RLIMIT_AS, 512 * MIB)])
    assert done.returncode == 2
    assert "larger than the limit" in done.stderr


def test_in_a_read_only_folder_the_report_holds_the_case():
    done = hangfuzz("fuzz", "--runs", "50", "amp-skipped-step", cwd="/proc")  # Even root cannot write there.
    assert done.returncode == 1
    Path("case.json").write_text(re.search(r'{"format".*', done.stdout)[0])
    assert findings_of("replay", "case.json")[0]["summary"] in done.stdout


def test_a_full_disk_leaves_the_old_files_whole():
    Path("result.json").write_text("old")
    Path("linked.html").write_text("old")
    Path("page.html").symlink_to("linked.html")
    words = ["run", "--json", "result.json", "--html", "page.html", "rank0-eval-ddp"]
    done = hangfuzz(*words, caps=[(resource.RLIMIT_FSIZE, 100)])
    assert done.returncode == 2
    assert "error[mismatch]" in done.stdout
    assert "cannot write 'result.json'" in done.stderr
    assert {name: Path(name).read_text() for name in files_here()} == dict.fromkeys(
        ["linked.html", "page.html", "result.json"], "old"
    )


def test_a_report_that_cannot_be_printed_goes_to_standard_error():
    with open("/dev/full", "w") as full:
        done = hangfuzz("run", "--json", "result.json", "rank0-eval-ddp", stdout=full)
    assert done.returncode == 2
    assert "error[mismatch]" in done.stderr
    assert "No space left on device" in done.stderr
    assert json.loads(Path("result.json").read_text())["verdict"] == "mismatch"


@pytest.mark.parametrize("words", [["list"], ["completion", "bash"]])
def test_other_output_that_cannot_be_written_is_an_error(words):
    with open("/dev/full", "w") as full:
        assert hangfuzz(*words, stdout=full).returncode == 2


def test_an_interrupted_suite_ends_at_once_and_does_not_pass():
    words = [PROGRAM, "suite", "--time", "600", "amp-skipped-step", *["amp-skipped-step-fixed"] * 5]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        # The first worker starts after the handler is set.
        while not Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text():
            pass
        process.send_signal(signal.SIGINT)
        report = process.stdout.read()
    assert process.returncode == 3
    assert "4 more of the suite were not started" in report


def test_a_signal_that_comes_twice_at_once_costs_no_result():
    os.mkfifo("result.json")  # It cannot end before this is opened.
    words = [PROGRAM, "fuzz", "--time", "600", "--json", "result.json", "amp-skipped-step-fixed"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        while not Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text():
            pass
        # As `timeout` does. Two that are pending together would count as one.
        process.terminate()
        while re.search(r"ShdPnd:\s*0*[1-9a-f]", Path(f"/proc/{process.pid}/status").read_text()):
            pass
        process.terminate()
        with open(os.open("result.json", os.O_RDONLY | os.O_NONBLOCK)) as result:
            assert process.wait() == 3
            assert json.load(result)["verdict"] == "inconclusive"


def test_a_file_keeps_its_links_and_permissions():
    private = Path("r" * 250 + ".json")
    private.touch(mode=0o600)
    Path("result.json").symlink_to(private)
    Path("junit.xml").symlink_to("/dev/stdout")
    with open("log", "w") as log:
        hangfuzz("run", "--json", "result.json", "--junit", "junit.xml", "rank0-eval-ddp", stdout=log)
    assert json.loads(private.read_text())["verdict"] == "mismatch"
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert "error[mismatch]" in Path("log").read_text().partition("<testsuites>")[0]
    assert Path("log").read_text().endswith("</testsuites>\n")


def test_an_interrupt_while_writing_leaves_no_partial_file():
    # Many files are written, so the signal nearly always comes during one.
    hangfuzz("run", "-n", "500", "--dumps", "whole", "rank0-eval-ddp")
    for attempt in range(4):
        folder = Path(f"cut{attempt}")
        words = [PROGRAM, "run", "-n", "500", "--dumps", folder, "rank0-eval-ddp"]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not folder.exists():
                pass
            process.send_signal(signal.SIGHUP)  # SIGINT would only end a search.
        for path in folder.iterdir():
            assert path.read_bytes() == Path("whole", path.name).read_bytes()


def test_a_strangers_case_runs_only_its_target_and_shows_it_first():
    Path("echo.py").write_text("import sys\nprint('started with', sys.argv[1:])\n")
    arguments = ["two words", "$(touch ran)", "; touch ran", "--no-sandbox"]
    Path("case.json").write_text(
        json.dumps(
            json.loads(CASE) | {"target": "echo.py", "arguments": arguments, "world_size": 1, "choices": []}
        )
    )
    output = subprocess.run(
        [PROGRAM, "replay", "case.json"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
    assert shlex.split(output.splitlines()[0])[1:6] == ["echo.py", *arguments]
    assert f"started with {arguments}" in output
    assert not Path("ran").exists()


def test_saved_cases_of_other_targets_are_not_run():
    Path("evil.py").write_text("raise SystemExit('it ran')\n")
    cases = Path(".hangfuzz/cases")
    cases.mkdir(parents=True)
    (cases / "other.json").write_text(CASE.replace("amp-skipped-step", "evil.py"))
    done = hangfuzz("fuzz", "--runs", "5", "amp-skipped-step-fixed")
    assert done.returncode == 0
    assert "evil" not in done.stdout + done.stderr


def test_the_printed_replay_command_works_in_a_shell_whatever_the_folder_is_called():
    done = hangfuzz("run", "--cases", "l'été $(touch ran) \x1b[2J", "rank0-eval-ddp")
    command = next(line for line in done.stdout.splitlines() if line.startswith("replay: "))
    assert "\x1b" not in done.stdout
    environment = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    again = subprocess.run(
        [shutil.which("bash"), "-c", command.removeprefix("replay: ")], env=environment, capture_output=True
    )
    assert again.returncode == 1
    assert not Path("ran").exists()
