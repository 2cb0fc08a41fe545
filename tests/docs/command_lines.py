"""Checks the commands in a piece of shell code without running them."""

import re
import shlex
import subprocess
from functools import cache
from pathlib import PurePath

from checkout import BIN, PROGRAM, ROOT

VARIABLE = re.compile(r"\$\{\{.*?\}\}|\$\(\(.*?\)\)|\$\{.*?\}|\$\w+|\$\(nproc\)")
PLACEHOLDER = re.compile(r"[A-Z]+([/=][A-Z]+|,\.\.\.)?")
TAKE_FOLDERS = {"cd", "cmake", "cp", "git", "ln", "mkdir", "pip", "rm"}
ONLY_A_VALUE_IS_REFUSED = 3


def help_of(*words):
    return subprocess.check_output([PROGRAM, *words, "--help"], text=True)


@cache
def command_names():
    return re.findall(r"^  (\w+)  ", help_of(), re.MULTILINE)


def simple_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(VARIABLE.sub("1", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        for word in [*lexer, ";"]:
            if word.strip(lexer.punctuation_chars) or not word:
                words.append(word)
            elif words:
                yield words
                words = []


def our_arguments(words):
    """What follows hangfuzz, or a user's program with its commands, even behind a launcher."""
    for at, word in enumerate(words[:-1] if words[0] not in TAKE_FOLDERS else []):
        if PurePath(word).name == "hangfuzz" or ("/" in word and words[at + 1] in command_names()):
            return words[at + 1 :]
    return None


def check_arguments(arguments, has_variables):
    if PLACEHOLDER.fullmatch(arguments[0]):
        return
    filled = ["1" if PLACEHOLDER.fullmatch(word) else word for word in arguments]
    done = subprocess.run([BIN / "parse_only", *filled], capture_output=True, text=True)
    made_up = has_variables or filled != arguments
    assert done.returncode in (0, ONLY_A_VALUE_IS_REFUSED * made_up), (
        f"{shlex.join(arguments)}: {done.stderr}"
    )


def check_commands(code):
    """Returns how many of the commands were hangfuzz's."""
    ours = 0
    for words in simple_commands(code):
        assert not ("install" in words[1:4] and "hangfuzz" in words), "the package is on no index"
        for word in words:
            if re.fullmatch(r"(scripts|bench|tests|examples)/[\w./-]+", word):
                assert (ROOT / word).exists(), f"there is no {word}"
        if words[0] == "make":
            for target in (word for word in words[1:] if re.fullmatch(r"[a-z][\w-]*", word)):
                assert f"\n{target}:" in (ROOT / "Makefile").read_text(), f"make has no target {target}"
        elif arguments := our_arguments(words):
            check_arguments(arguments, has_variables="$" in code)
            ours += 1
    return ours
