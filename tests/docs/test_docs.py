"""What the manual, --help and the example jobs show is run, compiled, or at least parsed."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml
from checkout import BIN, BUILD, ROOT
from command_lines import check_commands, command_names, help_of
from manual import PAGES, blocks, prose

WORKFLOWS = sorted([*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("examples/**/*.yml")])
TUTORIAL = ROOT / "docs/tutorial.md"
# Status 1 is a finding. Any other failure ends the block.
STOP_ON_ERROR = """trap '[[ $? == 1 && $BASH_COMMAND =~ \\ ({})\\  ]] ||
    {{ echo "failed: $BASH_COMMAND" >&2; exit 9; }}' ERR\n"""
VARIES = re.compile(r"\d+\.\d+|#\d+|\w+\.json|\(\d+ calls.*")
# These build or install. tests/install and scripts/test-bare-debian run them.
NEEDS_CHECKOUT = re.compile(
    r"^(make |pip |cmake |(scripts|bench|\.venv|build[\w-]*)/)(.*\\\n)*.*\n", re.MULTILINE
)


def can_run(block):
    has_needs = any(mark.startswith("needs=") for mark in block.marks)
    is_a_step = block.page == TUTORIAL  # Its blocks are run together.
    return not has_needs and not is_a_step and NEEDS_CHECKOUT.sub("", block.text).strip()


def is_slow(block):
    runs_a_script = block.language == "sh" and ".py" in block.text and block.page.name != "README.md"
    return runs_a_script or "long" in block.marks


def each_block(language, run=False):
    return pytest.mark.parametrize(
        "block",
        [
            pytest.param(block, id=str(block), marks=[pytest.mark.long] * (run and is_slow(block)))
            for block in blocks(language)
            if not run or can_run(block)
        ],
    )


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}")


def hangfuzz(*words):
    done = subprocess.run(["hangfuzz", *words], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr


def with_readers_files(code):
    """Makes the files that a reader is taken to have, and returns the code with their real names."""
    shutil.copy(ROOT / "tests/support/train.py", ".")
    Path("examples").symlink_to(ROOT / "examples")
    Path("pyproject.toml").write_text("[tool.hangfuzz]\nruns = 3\n")
    hangfuzz("run", "-n", "2", "--json", "result.json", "--dumps", "dumps", "rank0-metric-sync")
    case = json.loads(Path("result.json").read_text())["findings"][0]["case"]
    return re.sub(r"\bCASE\b|\.hangfuzz/cases/\w+\.json", case, code) + "\n:"


def run_shell(code):
    code = STOP_ON_ERROR.format("|".join(command_names())) + code
    done = subprocess.run(["bash", "-c", code], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_prints_what_is_shown(block, output):
    """A `text` block right after commands is their output, apart from `...` and what depends on the torch."""
    after = block.line + block.text.count("\n") + 3
    for shown in (each for each in blocks("text") if (each.page, each.line) == (block.page, after)):
        for line in shown.text.splitlines():
            assert line == "..." or VARIES.sub("", line) in VARIES.sub("", output), output


def steps_of(node):
    if isinstance(node, dict) and isinstance(node.get("run"), str):
        yield node["run"]
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from steps_of(child)


def test_every_block_is_of_a_kind_that_is_checked():
    # tests/install builds with the blocks of CMake.
    for block in blocks():
        assert block.language in {"sh", "cpp", "python", "toml", "json", "yaml", "cmake", "text"}, block
        assert all(re.fullmatch(r"long|needs=[\w-]+", mark) for mark in block.marks), block


@each_block("sh")
def test_commands_parse(block):
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    check_commands(block.text)


@each_block("sh", run=True)
def test_commands_run(block):
    output = run_shell(with_readers_files(NEEDS_CHECKOUT.sub("", block.text)))
    assert_prints_what_is_shown(block, output)


def test_the_readmes_script_is_the_example():
    assert blocks("python")[0].text == (ROOT / "examples/pytorch/train.py").read_text()


def test_the_tutorial_works_from_start_to_end():
    Path("checkout").mkdir()
    Path("checkout/examples").symlink_to(ROOT / "examples")
    os.chdir("checkout")
    for block in (each for each in blocks("sh", "toml") if each.page == TUTORIAL):
        if block.language == "toml":
            Path("pyproject.toml").write_text(block.text)
            continue
        saved = next(Path().glob(".hangfuzz/cases/*.json"), "")
        code = re.sub(r"\.hangfuzz/cases/\w+\.json", str(saved), NEEDS_CHECKOUT.sub("", block.text))
        *output, folder = run_shell(code + "pwd").splitlines()
        assert_prints_what_is_shown(block, "\n".join(output))
        os.chdir(folder)
    assert Path("report.html").exists()
    assert 'failures="0"' in Path("hangfuzz.xml").read_text()


@each_block("cpp", run=True)
def test_cpp_compiles(block):
    code = block.text
    if "#include" not in code:
        code = (
            f"#include <hangfuzz/hangfuzz.hpp>\nvoid loop(hangfuzz::Rank& rank) {{\n{block.given}\n{code}}}"
        )
    torch = Path(sysconfig.get_path("platlib"), "torch/include")
    folders = [*BUILD.glob("include/*"), torch, torch / "torch/csrc/api/include"]
    command = ["c++", "-std=c++20", "-fsyntax-only", *(f"-I{folder}" for folder in folders), "-xc++", "-"]
    subprocess.run(command, input=code, text=True, check=True)


@each_block("python")
def test_python_compiles(block):
    compile(block.text, str(block), "exec")


@each_block("toml")
def test_settings_are_read(block):
    Path("pyproject.toml").write_text(block.text)
    hangfuzz("suite", "--runs", "1", "all-reduce-loop")


@each_block("json", run=True)
def test_json_opens(block):
    Path("shown.json").write_text(block.text)
    if {"target", "choices"} <= set(json.loads(block.text)):
        hangfuzz("replay", "shown.json")


@each_block("yaml")
def test_steps_parse(block):
    check_commands("\n".join(steps_of(yaml.safe_load(block.text))))


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_ready_jobs_parse(path):
    check_commands("\n".join(steps_of(yaml.safe_load(path.read_text()))))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links_in_prose_are_real(page):
    text = prose(page)
    for code in re.findall(r"`([^`]+)`", text):
        if re.match(r"(hangfuzz|make|pip|pytest) |scripts/", code):
            check_commands(code.replace("\\|", "|").replace("\n", " "))
    for target, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if heading and linked.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", prose(linked).lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_commands_help_has_examples_that_parse():
    assert {"fuzz", "doctor", "completion"} <= set(command_names())
    for words in [[], *([name] for name in command_names())]:
        examples = help_of(*words).partition("Examples:\n")[2].partition("\n\n")[0]
        assert check_commands(examples) > 0, words


@pytest.mark.parametrize(
    "code",
    [
        "srun -n 2 hangfuzz fuzz --rnus 5 train.py",
        "cd job && ./train real --backend mpi my-loop",
        "hangfuzz fuzz \\\n  --vary apm train.py | tee log",
        "make tset",
        "scripts/lnit",
        "pip install hangfuzz",
    ],
)
def test_a_wrong_command_would_be_noticed(code):
    with pytest.raises(AssertionError):
        check_commands(code)
