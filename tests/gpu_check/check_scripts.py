"""Holds real ranks to the simulator's predictions for Python scripts, both under this Python's own torch.

It runs the probes of NCCL's rules, those that settle the most first, and then some of the corpus. It exits 0
if all is as predicted, 1 if something differs, and 3 without a GPU or if a check could not be settled.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import corpus
from checkout import ROOT

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# These need only torch, and take their GPU from LOCAL_RANK.
CORPUS = """ring_send_before_recv ok_pipeline_p2p rank0_logging_all_reduce ok_ddp_amp latent_nan_loss
rank0_eval_through_ddp fsdp2_moe_idle_expert uneven_validation""".split()
STUCK = ("hang", "mismatch", "timeout")  # Hardware shows all three as a wait that does not end.
VERDICTS = ("ok", "crash", *STUCK)
TORCHS_TIMEOUT = re.compile(r"SIGABRT|timed out", re.IGNORECASE)  # How PyTorch ends a wait, if it is first.
ASK_TORCH = """
import json, torch, torch.distributed as dist
is_nccl2 = getattr(dist, "ProcessGroupNCCL", 0) is getattr(torch._C._distributed_c10d, "ProcessGroupNCCL2", 1)
print(json.dumps([torch.__version__, "nccl2" if is_nccl2 else "classic", torch.cuda.device_count()]))
"""


@dataclass(frozen=True)
class Check:
    name: str
    ranks: int
    write: Callable[[Path], Path]  # Puts the script in a folder, and gives its path.
    rules: frozenset[int] = frozenset()
    expected: str = ""
    runs: int = 0  # If any, a search finds the case that is replayed.
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    verdict: str
    summary: str = ""
    case: str = ""


def probes(table: Path, rule_set: str) -> list[Check]:
    def check(row: dict[str, Any]) -> Check:
        if row[rule_set] not in VERDICTS:
            raise ValueError(f"{row['script']} expects '{row[rule_set]}', which is not one of {VERDICTS}")

        def write(folder: Path) -> Path:
            shutil.copytree(table.parent, folder, dirs_exist_ok=True)
            return folder / row["script"]

        args, env = tuple(map(str, row.get("args", ()))), row.get("env", {})
        name = " ".join([row["script"], *args, *(f"{key}={value}" for key, value in env.items())])
        return Check(name, row["ranks"], write, frozenset(row["rules"]), row[rule_set], args=args, env=env)

    return [check(row) for row in tomllib.loads(table.read_text())["probe"] if rule_set in row]


def corpus_cases() -> list[Check]:
    return [
        Check(case.name, case.ranks[0], case.write_bug, runs=case.runs) for case in map(corpus.case, CORPUS)
    ]


def most_rules_first(checks: list[Check]) -> list[Check]:
    """By new rules for the time taken. One that gets stuck takes about twice as long."""
    left, ordered, seen = list(checks), [], set[int]()
    while left:
        best = max(left, key=lambda check: len(check.rules - seen) / (2 if check.expected in STUCK else 1))
        left.remove(best)
        ordered.append(best)
        seen |= best.rules
    return ordered


def hangfuzz(words: list[object], folder: Path, env: dict[str, str], seconds: float) -> Answer:
    command, *rest = map(str, words)
    result, log = folder / f"{command}.json", folder / f"{command}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "hangfuzz", command, "--json", result, *rest],
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return Answer("no answer", f"`{command}` was stopped after {seconds:.0f} s")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # The ranks die with their launcher.
        process.wait()
    if not result.exists():
        return Answer("error", log.read_text(errors="replace").strip().rpartition("\n")[2])
    found = json.loads(result.read_text())
    first = [*found.get("findings", ()), *found.get("inconclusive", ()), {}][0]
    return Answer(found["verdict"], first.get("summary", ""), first.get("case") or "")


def run(
    check: Check, folder: Path, options: argparse.Namespace, gpus: int, end: float
) -> tuple[Answer, Answer]:
    """What is predicted, and what is observed."""
    skipped = Answer("not run", "the time was up")
    if time.monotonic() >= end:
        return skipped, skipped
    end = min(end, time.monotonic() + options.limit)
    simulated, real = folder / "predicted", folder / "observed"
    job = [check.write(simulated).name, *check.args]
    check.write(real)
    ranks = layout = ["-n", check.ranks]
    if not check.runs and 0 < gpus < check.ranks and check.ranks % gpus == 0:  # As --share-gpus shows it.
        layout = ["--nnodes", check.ranks // gpus, "--nproc-per-node", gpus]
    simulate = ["fuzz", "--runs", check.runs, "--jobs", 1] if check.runs else ["run"]
    backend = ["--backend", options.backend]
    # The folder is the check's own, and a GPU machine's kernel may offer no sandbox.
    words = [*simulate, "--no-sandbox", *backend, *layout, *job]
    predicted = hangfuzz(words, simulated, check.env, end - time.monotonic())

    watched = ["--share-gpus", "--timeout", options.stuck_after, *backend]
    if check.runs and predicted.case:
        words = ["replay", "--real", *watched, simulated / predicted.case]
    else:
        words = ["real", *watched, *ranks, *job]
    observed = hangfuzz(words, real, check.env, end - time.monotonic())
    if observed.verdict == "crash" and predicted.verdict in STUCK and TORCHS_TIMEOUT.search(observed.summary):
        observed = Answer("timeout", observed.summary)
    return predicted, observed


def judge(check: Check, predicted: Answer, observed: Answer) -> str:
    def alike(one: str, other: str) -> bool:
        return one == other or (one in STUCK and other in STUCK)

    verdicts = [answer.verdict for answer in (predicted, observed) if answer.verdict in VERDICTS]
    if not all(alike(check.expected or verdicts[0], verdict) for verdict in verdicts):
        return "DIFFERS"
    return "agrees" if len(verdicts) == 2 else "unsettled"


def show(*cells: object) -> None:
    print("{:52} {:10} {:6} {:9} {:13} {:13} {}".format(*map(str, cells)).rstrip(), flush=True)


def check_all(checks: list[Check], options: argparse.Namespace, gpus: int, end: float) -> int:
    outcomes: dict[str, list[Check]] = {"agrees": [], "DIFFERS": [], "unsettled": []}
    show("check", "rules", "ranks", "expected", "predicted", "observed", "")
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [
            pool.submit(run, check, options.out / str(number), options, gpus, end)
            for number, check in enumerate(checks)
        ]
        for number, (check, started) in enumerate(zip(checks, runs, strict=True)):
            predicted, observed = started.result()
            outcome = judge(check, predicted, observed)
            outcomes[outcome].append(check)
            rules = ",".join(map(str, sorted(check.rules)))
            show(check.name, rules, check.ranks, check.expected, predicted.verdict, observed.verdict, outcome)
            if outcome != "agrees" and predicted.verdict != "not run":
                print(f"  predicted: {predicted.summary}\n  observed: {observed.summary}")
                print(f"  see {options.out / str(number)}", flush=True)

    told: set[int] = set()
    for outcome, label in (("DIFFERS", "differ"), ("unsettled", "unsettled"), ("agrees", "agree")):
        numbers = {rule for check in outcomes[outcome] for rule in check.rules} - told
        told |= numbers
        print(f"{label}: {len(outcomes[outcome])} of {len(checks)} checks; rules {sorted(numbers)}")
    return 1 if outcomes["DIFFERS"] else 3 if outcomes["unsettled"] else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="only the checks whose names start so")
    parser.add_argument("--table", type=Path, default=ROOT / "tests/python/nccl_rules/rules.toml")
    parser.add_argument("--backend", choices=("nccl", "gloo"), default="nccl")
    parser.add_argument("--budget", type=float, default=540, help="seconds for all checks")
    parser.add_argument("--limit", type=float, default=120, help="seconds for each check")
    parser.add_argument("--stuck-after", type=float, default=20, help="seconds that a call may wait")
    parser.add_argument("--jobs", type=int, default=max(len(os.sched_getaffinity(0)) // 4, 1))
    parser.add_argument("--out", type=Path, help="where a folder for this run's logs and dumps is made")
    options = parser.parse_args()
    end = time.monotonic() + options.budget

    answer = subprocess.run([sys.executable, "-c", ASK_TORCH], stdout=subprocess.PIPE, check=True)
    version, rule_set, gpus = json.loads(answer.stdout.splitlines()[-1])
    print(f"torch {version}, the {rule_set} rules, {gpus} GPUs, on {options.backend}")
    if options.backend == "gloo":
        gpus = 0
    elif gpus == 0:
        print("inconclusive: there is no GPU", file=sys.stderr)
        return 3
    try:
        checks = probes(options.table, rule_set) + corpus_cases()
    except (OSError, KeyError, ValueError) as error:
        parser.error(f"cannot read {options.table}: {error!r}")
    checks = [check for check in checks if check.name.startswith(tuple(options.prefixes or [""]))]
    if not checks:
        print("no script's name has such a prefix")
        return 0
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    options.out = Path(tempfile.mkdtemp(prefix="scripts-", dir=options.out)).resolve()
    return check_all(most_rules_first(checks), options, gpus, end)


if __name__ == "__main__":
    sys.exit(main())
