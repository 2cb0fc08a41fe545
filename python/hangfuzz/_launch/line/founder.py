"""Runs a launch line in the sandbox, and says what its ranks get. script/launch.cpp is the other end."""

from __future__ import annotations

import os
import shlex
import shutil
import socket
import sys
from pathlib import Path

from ..._base import ownership, processes, stage
from ..._base.failures import BadInput, own_failure
from ..._base.target import Target
from ..._rank import current
from ..._rank.channel import PARENTS_LINK, Channel
from ..._sandbox import Sandbox
from ..._source.survey import Survey, survey
from .. import descendants, environment
from . import slurm, stand_ins
from .ranks import Ranks, RanksDiffer
from .watch import Outcome, Watch

_PACKAGES = os.path.dirname(os.path.dirname(ownership.OURS))
_FEWEST_GPUS, _GPUS_OF_A_NODE = 2, 8
_LINES_SHOWN = 15
_BAD_USAGE = 2
_NO_FILE = ("-c", "-", "")
# Python imports this before `site`. It puts its folder first, ahead of a sitecustomize on PYTHONPATH.
_ENCODINGS = """\
import sys
folder = __file__.rpartition("/")[0]
sys.path.remove(folder)
del sys.modules["encodings"]
import encodings
sys.path.insert(0, folder)
"""
_SITECUSTOMIZE = """\
import sys
if sys.version_info >= (3, 10):
    sys.path.insert(0, {packages!r})
    from hangfuzz._launch.line.python_startup import start
    del sys.path[0]
    start({address!r}, {gpus}, {founder})
"""


def _is_plain_script(words: list[str]) -> bool:
    """False if it may start a launcher. That is only worth the time to try."""
    target = Target.parse(words)
    target.enter_path()
    ownership.claim(file := target.find_file())
    return bool(target.function) or not survey(file).may_launch


class _Line:
    def __init__(self, folder: Path, words: list[str], channel: Channel, patience: float) -> None:
        self._folder, self._words, self._channel, self._patience = folder, words, channel, patience
        self._sandbox = current().part(Sandbox)
        self._address = f"{folder.parent.name}-line"
        self._door = socket.create_server(f"\0{self._address}", family=socket.AF_UNIX)

    def prepare(self) -> None:
        """Before the sandbox is entered, which refuses to start a program that was written inside."""
        (self._folder / "bin").mkdir(parents=True)
        start = sys.orig_argv[2].replace(__name__, stand_ins.__name__)
        for name in stand_ins.PROGRAMS:
            command = shlex.join([sys.executable, "-S", "-c", start, _PACKAGES, name])
            (self._folder / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self._folder / "bin" / name).chmod(0o755)
        for gpus in (0, _FEWEST_GPUS, _GPUS_OF_A_NODE):
            text = _SITECUSTOMIZE.format(
                packages=_PACKAGES, address=self._address, gpus=gpus, founder=os.getpid()
            )
            (self._folder / str(gpus)).mkdir()
            (self._folder / str(gpus) / "sitecustomize.py").write_text(text)
            (self._folder / str(gpus) / "encodings.py").write_text(_ENCODINGS)
        folders = self._folder / "bin", os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)
        os.environ["PATH"] = os.pathsep.join(map(str, folders))
        scripts = (
            word for word in self._words[:2] if os.path.isfile(word) and not shutil.which(word, path="")
        )
        if directives := [word for script in scripts for word in slurm.directives_in(script)]:
            os.environ.update(slurm.job_variables(directives))

    def run(self, gpus: int, stop_from: int | None = None) -> Outcome:
        """Each time on the user's files as they are."""
        counted = self._folder / "counted"
        os.environ.update({stand_ins.GPUS: str(gpus), stand_ins.COUNTED: str(counted)})
        self._sandbox.begin_imports()
        self._sandbox.put_on_pythons_path(str(self._folder / str(gpus)))
        words = stand_ins.as_command(self._words)
        try:
            outcome = Watch(self._door, stop_from).run(
                words, self._patience, lambda: self._channel.send("waiting")
            )
        except OSError as error:
            if error.filename != words[0]:
                raise
            raise BadInput(f"cannot start '{words[0]}': {error.strerror}") from None
        outcome.counted_gpus = bool(gpus) and counted.exists()
        return outcome

    def find_ranks(self, gpus: int) -> Outcome:
        outcome = self.run(gpus)
        if outcome.counted_gpus and outcome.status and not outcome.ranks:
            outcome = self.run(gpus := _GPUS_OF_A_NODE)
        if outcome.ran_before_stopping and not _is_one_program(outcome):
            # The files are to be as they were when the job began, so it is stopped there this time.
            first = min(number for number, program in enumerate(outcome.programs) if program in outcome.ranks)
            told = {tuple(rank.words): (rank.told_rank, rank.told_size) for rank in outcome.ranks}
            outcome = self.run(gpus, first)
            for rank in outcome.ranks:
                rank.told_rank, rank.told_size = told.get(tuple(rank.words), (-1, -1))
        if outcome.ranks and not _is_one_program(outcome):
            self._sandbox.keep_imports()
        return outcome


def _is_one_program(outcome: Outcome) -> bool:
    """Whether the line only names a Python program, which is the job."""
    return any(rank.is_the_line for rank in outcome.ranks)


def _only_lacks_a_launcher(words: list[str], outcome: Outcome) -> bool:
    """As `python train.py` does, if the script is written for torchrun."""
    if not outcome.programs or not os.path.basename(words[0]).startswith("python"):
        return False
    first = outcome.programs[0]
    return first.is_the_line and first.words[0] not in _NO_FILE and _is_plain_script(first.words)


def _no_rank(words: list[str], outcome: Outcome, patience: float) -> BadInput:
    has_crlf = any(b"\r\n" in Path(word).read_bytes()[:200] for word in words[:2] if os.path.isfile(word))
    if outcome.status is None:
        cause, advice = f"it was still running after {patience:g} s", "If it is only slow, raise --patience"
    elif outcome.status == _BAD_USAGE or (outcome.status and has_crlf):
        cause = f"it failed with status {outcome.status}"
        advice = (
            "Correct the line, which would fail so on a cluster too"
            + ": its script has CRLF line ends" * has_crlf
        )
    elif outcome.status:
        cause = f"it failed with status {outcome.status}"
        advice = (
            "Install or prepare what it lacks: it needs its packages and its data, but no GPU. "
            "It has no network unless you give --allow-network"
        )
    else:
        cause = "it ended, and none of its Python processes had begun to train"
        advice = "Give the line that starts the training, or name its script as you would for torchrun"
    last_lines = "".join(f"\n  | {line}" for line in outcome.output.strip().splitlines()[-_LINES_SHOWN:])
    return BadInput(f"'{words[0]}' started no rank: {cause}{last_lines}\n{advice}")


def _serve(channel: Channel) -> None:
    folder, has_gpus, allow_network, patience, is_script, *words = sys.argv[1:]
    descendants.children()  # While its list can be opened for certain.
    if is_script == "1" and _is_plain_script(words):
        channel.send("script")
        return
    from ..._network import offline

    stage.show("running the launch line")
    environment.forget_outer_launcher(Survey())
    offline.set_variables(hubs_too=allow_network != "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    inherited = dict(os.environ)
    line = _Line(
        Path(folder), [sys.executable, *words] if is_script == "1" else words, channel, float(patience)
    )
    line.prepare()
    current().part(Sandbox).enter(refuse_network=allow_network != "1")
    outcome = line.find_ranks(_FEWEST_GPUS if has_gpus == "1" else 0)
    is_one_program = _is_one_program(outcome)
    if is_script == "1" and (is_one_program or not outcome.ranks):
        channel.send("script")
        return
    if not outcome.ranks and _only_lacks_a_launcher(words, outcome):
        outcome.ranks, is_one_program = outcome.programs[:1], True
    if not outcome.ranks:
        raise _no_rank(words, outcome, float(patience))
    if outcome.ranks[0].words[0] in _NO_FILE:
        raise BadInput("the line's ranks get their code from `python -c` or standard input: put it in a file")
    ranks = Ranks(outcome.ranks, inherited)
    has_a_shell = not any(program.is_the_line for program in outcome.programs)
    gap = f"what the line does after its first job, {ranks.script}, was not run" if has_a_shell else ""
    may_use_gpus = (
        _GPUS_OF_A_NODE if outcome.counted_gpus and ranks.count == _FEWEST_GPUS * ranks.nodes else 0
    )
    described = ranks.python, ranks.script, ranks.count, ranks.nodes, may_use_gpus, gap
    variables = [*ranks.removed, *(f"{name}={value}" for name, value in ranks.environment.items())]
    output = "" if is_one_program else outcome.output
    channel.send("ranks", *described, output, len(ranks.words), *ranks.words, *variables)


def main() -> None:
    os.setsid()  # Ctrl-C is for the engine alone.
    processes.adopt_orphans()
    channel = Channel(PARENTS_LINK)
    try:
        _serve(channel)
    except ConnectionError:
        pass
    except BadInput as error:
        channel.send("error", "input", error)
    except RanksDiffer as error:
        channel.send("error", "unsupported", error, "", 0)
    except Exception as error:
        channel.send("error", "unsupported", own_failure(error), "", 0)
    finally:
        descendants.end_all()
        processes.exit_now(0)
