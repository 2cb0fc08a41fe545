"""--help puts what most people need first, and leaves nothing out."""

import re
import subprocess

import pytest
from checkout import PROGRAM

COMMANDS = "fuzz run suite replay real diagnose report merge list doctor completion".split()


def output_of(*words: str) -> str:
    return subprocess.check_output([PROGRAM, *words], text=True)


def options_in(text: str) -> list[str]:
    names = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", text, re.MULTILINE)
    return [name for spellings in names for name in spellings.split(", ")]


def completions(pattern: str) -> list[str]:
    """The parser's own names, by way of the completion script."""
    return re.findall(pattern, output_of("completion", "bash"))[0].split()


@pytest.mark.parametrize("words", [[], ["fuzz"]])
def test_the_common_options_come_first(words: list[str]) -> None:
    before, _, rest = output_of(*words, "--help").partition("\nCommon options")
    assert options_in(before) == []
    assert options_in(rest.partition("\n\n")[0]) == ["-n", "--time", "--runs", "--backend", "--html"]


def test_every_command_is_listed_once() -> None:
    listed = re.findall(r"^  (\w+)  ", output_of("--help"), re.MULTILINE)
    assert sorted(listed) == sorted(completions(r"_offer '([\w ]+)--help --version'")) == sorted(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_listed_once_in_plain_words(command: str) -> None:
    text = output_of(command, "--help")
    assert sorted(options_in(text)) == sorted(completions(rf"'{command} '\*' -'\*\) \w+ '(.*)'"))
    assert not re.findall(r"\b(?:point|choice|plan|campaign|back end)s?\b", text)
    assert max(len(line) for line in text.splitlines() if not line.startswith("Usage:")) <= 100
