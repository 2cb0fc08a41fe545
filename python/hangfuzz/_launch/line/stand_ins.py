"""The programs of a cluster that a launch line may call. Each acts on this machine alone."""

from __future__ import annotations

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from . import slurm
from .program import NODES_AND_SIZE

GPUS = "HANGFUZZ_GPUS"
COUNTED = "HANGFUZZ_COUNTED"  # Names a file, which is made when the line counts the GPUs.

# Their values are names, which may be those of programs.
_NAMING_OPTIONS = """-J --job-name -p --partition -A --account -q --qos -w --nodelist -H -host --host
    -hostfile --hostfile -map-by --map-by -rank-by --rank-by -bind-to --bind-to""".split()
_GPU_FACTS = {"name": "hangfuzz simulated GPU", "gpu_name": "hangfuzz simulated GPU", "memory.total": 81920}


def as_command(words: Sequence[str]) -> list[str]:
    """A shell script is often named with neither its folder nor the right to run."""
    if shutil.which(words[0]) or not os.path.isfile(words[0]):
        return [*words]
    with open(words[0], errors="replace") as script:
        first = script.readline()
    return [*(first[2:].split() if first.startswith("#!") else ["bash"]), *words]


def _split(words: list[str], is_command: Callable[[str], object]) -> tuple[list[str], list[str]]:
    """The options, and the command that follows them."""
    for at, word in enumerate(words):
        if is_command(word) and (at == 0 or words[at - 1] not in _NAMING_OPTIONS):
            return words[:at], words[at:]
    sys.exit(f"no program that can be run is among: {shlex.join(words)}")


def _run_tasks(command: Sequence[str], tasks: Iterable[dict[str, str]]) -> int:
    started = [subprocess.Popen(as_command(command), env=os.environ | variables) for variables in tasks]
    return max(abs(task.wait()) for task in started)


def _srun(words: list[str]) -> int:
    options, command = _split(words, shutil.which)
    return _run_tasks(command, slurm.task_variables(options))


def _sbatch(words: list[str]) -> int:
    options, command = _split(words, os.path.isfile)
    variables = slurm.job_variables([*slurm.directives_in(command[0]), *options])
    return _run_tasks([os.path.abspath(command[0]), *command[1:]], [variables])


def _scontrol(words: list[str]) -> int:
    if "hostname" in " ".join(words):
        print("localhost\n" * int(os.environ.get("SLURM_NNODES", "1")), end="")
    return 0


def _mpirun(words: list[str]) -> int:
    options, command = _split(words, shutil.which)
    pairs = [(option.lstrip("-"), value) for option, value in itertools.pairwise(options) if option[0] == "-"]

    def value_of(*names: str) -> str:
        return next((value for option, value in pairs if option in names), "")

    hosts = value_of("H", "host", "hosts").replace(",", "\n")
    if file := value_of("hostfile", "machinefile", "f"):
        hosts = Path(file).read_text()
    slots = [
        int(count or 1) for count in re.findall(r"^[^#\s:]+(?:(?::|\s+slots=)(\d+))?", hosts, re.MULTILINE)
    ]
    nodes, per_node = len(slots) or 1, int(value_of("npernode", "N", "ppn") or max(slots, default=2))
    count = int(value_of("n", "np", "c") or nodes * per_node)
    nodes = -(-count // per_node) if slots and count % per_node == 0 else 1
    per_node = count // nodes
    shared = dict(value.split("=", 1) for option, value in pairs if option == "x" and "=" in value)
    places = (
        {"RANK": rank, "SIZE": count, "LOCAL_RANK": rank % per_node, "LOCAL_SIZE": per_node}
        for rank in sorted({0, count - 1})
    )
    tasks = ({f"OMPI_COMM_WORLD_{name}": str(value) for name, value in place.items()} for place in places)
    return _run_tasks(command, (shared | task | {NODES_AND_SIZE: f"{nodes} {per_node}"} for task in tasks))


def _after_options(words: list[str], with_values: Sequence[str]) -> list[str]:
    while words and words[0].startswith("-"):
        words = words[1 + (words[0] in with_values) :]
    return words


def _ssh(words: list[str]) -> int:
    _, *command = _after_options(words, ("-o", "-p", "-i", "-l", "-F", "-J", "-L", "-R"))
    return subprocess.call(["bash", "-c", " ".join(command)])


def _pdsh(words: list[str]) -> int:
    command = " ".join(_after_options(words, ("-f", "-w", "-l", "-t", "-u", "-x", "-R")))
    return subprocess.call(["bash", "-c", command.replace("%n", "0").replace("%h", "localhost")])


def _nvidia_smi(words: list[str]) -> int:
    gpus = int(os.environ.get(GPUS, "0"))
    Path(os.environ.get(COUNTED, os.devnull)).touch()
    query = next((word.partition("=")[2] for word in words if word.startswith("--query-gpu=")), "")
    if query and "noheader" not in " ".join(words):
        print(query.replace(",", ", "))
    for gpu in range(gpus):
        facts = _GPU_FACTS | {"index": gpu, "count": gpus, "memory.free": _GPU_FACTS["memory.total"]}
        answer = ", ".join(str(facts.get(name, 0)) for name in query.split(","))
        print(answer if query else f"GPU {gpu}: {facts['name']} (UUID: GPU-{gpu})")
    return int(gpus == 0)


PROGRAMS: dict[str, Callable[[list[str]], int]] = {
    "srun": _srun,
    "sbatch": _sbatch,
    "scontrol": _scontrol,
    "mpirun": _mpirun,
    "mpiexec": _mpirun,
    "ssh": _ssh,
    "pdsh": _pdsh,
    "nvidia-smi": _nvidia_smi,
}


def main() -> None:
    sys.exit(PROGRAMS[sys.argv[1]](sys.argv[2:]))
