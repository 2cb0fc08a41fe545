"""The completion scripts, in the shells themselves."""

import os
import pty
import shlex
import subprocess
from pathlib import Path

import pytest
from checkout import BIN

# zsh completes only in its line editor. This prints what each completion function offers.
ZSH_SETUP = """\
autoload compinit; compinit -D -u; source <({program} completion zsh)
compadd() {{
  if (( ${{@[(I)-[OAD]]}} )); then builtin compadd "$@"; return; fi
  local -a found; builtin compadd -O found "$@"; print -l -- $found >>offered; builtin compadd "$@"
}}
complete_and_leave() {{ zle complete-word; BUFFER=exit; zle accept-line }}
zle -N complete_and_leave; bindkey '^I' complete_and_leave
"""


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("train.py").touch()


def bash(program, line):
    words = line.split(" ")
    code = f"""source <({program} completion bash); compopt() {{ :; }}
        COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
        $(complete -p {program} | grep -o '_[^ ]*') {shlex.join([program, words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", code], text=True).split()


def zsh(program, line):
    Path(".zshrc").write_text(ZSH_SETUP.format(program=program))
    Path("offered").touch()
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(["zsh", "-di"], stdin=terminal, stdout=terminal, start_new_session=True) as shell:
        while b"\x1b[?2004h" not in os.read(keyboard, 4096):  # The line editor has started.
            pass
        os.write(keyboard, f"{line}\t".encode())
        shell.wait(timeout=120)
    os.close(keyboard)
    os.close(terminal)
    return Path("offered").read_text().split()


def fish(program, line):
    code = f"{program} completion fish | source; complete -C {shlex.quote(line)}"
    offered = subprocess.check_output(["fish", "--no-config", "-c", code], text=True)
    return [each.split("\t")[0] for each in offered.splitlines()]


@pytest.mark.parametrize(
    "shell", [bash, *(pytest.param(each, marks=pytest.mark.long) for each in (zsh, fish))]
)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("hangfuzz fu", {"fuzz"}),
        ("hangfuzz fuzz --exh", {"--exhaustive"}),
        ("hangfuzz diagnose --exh", set()),
        ("hangfuzz run --backend g", {"gloo"}),
        ("hangfuzz fuzz --vary amp,str", {"stream"}),
        ("hangfuzz fuzz -n 2 amp-skipped", {"amp-skipped-step", "amp-skipped-step-fixed"}),
        ("hangfuzz fuzz trai", {"train.py"}),
        ("hangfuzz fuzz train.py --exh", set()),
        ("hangfuzz completion z", {"zsh"}),
        ("own-loop fuzz early-stopping-", {"early-stopping-fixed"}),
    ],
)
def test_the_shell_offers(shell, line, offered):
    assert {word.rpartition(",")[2] for word in shell(line.split()[0], line)} == offered
