"""Scores hangfuzz on the reported hangs of hangs/hangs.toml, before and after their fixes."""

import argparse
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import tomllib
from processes import PROGRAM, Usage, cpu_seconds_so_far, measure

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/support"))
from environments import NO_TRACKERS, python_with

FOLDER = Path(__file__).resolve().parent / "hangs"
CPU_SECONDS = 180
MIN_RUNS_OF_A_FIX = 20
PARTS_WITH_LINES = ("decided", "slip", "cause", "stuck")
IDLE_SECONDS, IDLE_CPU_SECONDS = 8, 0.25

Hang = dict[str, Any]


@dataclass
class Score:
    run: int | None = None  # The first that showed this hang.
    cpu_seconds: float = 0
    is_named: bool = False
    finding: str = ""  # Its summary, and the variations that it needs.
    case: str = ""  # Its text.
    fix: str = ""
    gloo: str = ""
    others: list[str] = field(default_factory=list)  # Findings that are not this hang, and inconclusive runs.


class Job:
    """A hang's script in a scratch folder, under some releases."""

    def __init__(self, hang: Hang, releases: Sequence[str], folder: Path) -> None:
        self.hang, self.folder, self.python = hang, folder, python_with("--no-deps", *releases)
        self.script = Path(shutil.copy(FOLDER / "jobs" / f"{hang['name']}.py", folder)).name

    def hangfuzz(self, *words: object, **options: Any) -> tuple[Usage, dict[str, Any]]:
        command = [PROGRAM, words[0], "--json", "result.json", *words[1:]]
        (self.folder / "result.json").unlink(missing_ok=True)
        usage = measure(command, self.folder, NO_TRACKERS | {"HANGFUZZ_PYTHON": self.python}, **options)
        if usage.status == 2:
            raise RuntimeError(f"{self.script}: {usage.output}")
        return usage, json.loads((self.folder / "result.json").read_text())

    def fuzz(self, *budget: object, **options: Any) -> tuple[Usage, dict[str, Any]]:
        words = ["-n", self.hang["ranks"], "--jobs", 1, "--whole", *budget, self.script]
        return self.hangfuzz("fuzz", *words, **options)

    def cases(self) -> set[Path]:
        return set(self.folder.glob(".hangfuzz/cases/*.json"))

    def judge(self, case: str) -> tuple[bool, bool]:
        """Whether a case shows this hang, and whether its plain report names the library's line."""
        findings = self.hangfuzz("replay", case)[1]["findings"]
        places = json.dumps([finding.get(part) for finding in findings for part in PARTS_WITH_LINES])
        report = [PROGRAM, "report", "result.json"]
        plain = subprocess.run(report, cwd=self.folder, capture_output=True, text=True).stdout
        kinds = {choice["kind"] for finding in findings for choice in finding["choices"]}
        has_trigger = "needs" not in self.hang or self.hang["needs"] in kinds
        is_this = has_trigger and mentions(places, self.hang["lines"] + self.hang.get("job_lines", []))
        return is_this, is_this and mentions(plain, self.hang["lines"])


@contextmanager
def job_on(hang: Hang, releases: Sequence[str]) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        yield Job(hang, releases, Path(folder))


def mentions(report: str, spans: Sequence[str]) -> bool:
    for span in spans:
        file, _, lines = span.partition(":")
        first, _, last = lines.partition("-")
        shown = map(int, re.findall(rf"{re.escape(file)}:(\d+)", report))
        if any(int(first) <= line <= int(last or first) for line in shown):
            return True
    return False


def search(job: Job, score: Score) -> None:
    """The search is interrupted at each new case, and resumed unless that shows this hang."""
    judged: set[Path] = set()
    looks = itertools.count()

    def is_over() -> bool:
        is_spent = next(looks) % 20 == 0 and score.cpu_seconds + cpu_seconds_so_far() > CPU_SECONDS
        return is_spent or job.cases() != judged

    while score.cpu_seconds < CPU_SECONDS:
        usage, result = job.fuzz("--time", 20 * CPU_SECONDS, "--resume", until=is_over)
        score.cpu_seconds += usage.cpu_seconds
        for finding in result["findings"] + result["inconclusive"]:
            if finding.get("case") and job.folder / finding["case"] not in judged:
                is_this, score.is_named = job.judge(finding["case"])
                if is_this and finding["kind"] != "inconclusive" and score.cpu_seconds <= CPU_SECONDS:
                    score.run, score.case = finding["first_run"], (job.folder / finding["case"]).read_text()
                    stories = (choice["story"] for choice in finding["choices"])
                    score.finding = "; when ".join([finding["summary"], *stories])
                    return
                score.others.append(f"{finding['kind']}: {finding['summary']}")
        if job.cases() == judged:
            break
        judged = job.cases()
    score.is_named = False


def search_fix(job: Job, score: Score) -> None:
    """The faulty release's case is replayed first, so that the fix meets the trigger."""
    results = []
    if score.case:
        (job.folder / "case.json").write_text(score.case)
        results.append(job.hangfuzz("replay", "case.json")[1])
    results.append(job.fuzz("--runs", max(MIN_RUNS_OF_A_FIX, 2 * (score.run or 0)))[1])
    findings = [each for result in results for each in result["findings"] + result["inconclusive"]]
    score.fix = "; ".join({f"{each['kind']}: {each['summary']}" for each in findings}) or "clean"
    if score.case and (errors := results[0].get("handled", {}).get("errors")):
        score.others.append(f"an error on the fixed release: {errors[0]['summary']}")


def run_on_gloo(job: Job, debug: str) -> str:
    """What the job shows as it stands. With DETAIL, PyTorch itself checks each collective."""
    marks = [(time.monotonic(), 0.0)]

    def is_idle() -> bool:
        if time.monotonic() > marks[-1][0] + IDLE_SECONDS:
            marks.append((time.monotonic(), cpu_seconds_so_far()))
        return len(marks) > 2 and abs(marks[-1][1] - marks[-2][1]) < IDLE_CPU_SECONDS

    torchrun = [job.python, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    variables = NO_TRACKERS | {"TORCH_DISTRIBUTED_DEBUG": debug, "GLOO_SOCKET_IFNAME": "lo"}
    command = [*torchrun, "--nproc-per-node", job.hang["ranks"], job.script]
    usage = measure(command, job.folder, variables, until=is_idle)
    if "Detected mismatch between collectives" in usage.output:
        return "names a mismatch"
    if "SIGSEGV" in usage.output:
        return "segfaults"
    return "hangs" if usage.was_stopped else "passes" if usage.status == 0 else "fails"


def outcome_on_gloo(hang: Hang) -> str:
    with job_on(hang, hang["faulty"]) as job:
        outcome = run_on_gloo(job, "DETAIL")
    if outcome != "segfaults":
        return outcome
    with job_on(hang, hang["faulty"]) as job:  # Some releases of torch crash under DETAIL in any DDP job.
        return f"segfaults; {run_on_gloo(job, 'OFF')} without"


def score_of(hang: Hang, search_only: bool) -> Score:
    score = Score(gloo="" if search_only else outcome_on_gloo(hang))
    with job_on(hang, hang["faulty"]) as job:
        search(job, score)
    if hang["fixed"] and not search_only:
        with job_on(hang, hang["fixed"]) as job:
            search_fix(job, score)
    return score


def row(hang: Hang, score: Score) -> str:
    faulty, fixed = hang["faulty"][0], hang["fixed"][0].partition("==")[2] if hang["fixed"] else "open"
    found = f"run {score.run}, {score.cpu_seconds:.0f} s" if score.run else "**no**"
    cells = [
        f"[{hang['name']}]({hang['report']})",
        faulty.replace("==", " "),
        found,
        ("yes" if score.is_named else "no") if score.run else "",
        f"{fixed}: {score.fix}" if score.fix else fixed,
        score.gloo,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    listing = tomllib.loads((FOLDER / "hangs.toml").read_text())
    names = [hang["name"] for hang in listing["hang"]]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default all")
    parser.add_argument("--search-only", action="store_true", help="skip real Gloo and the fixed releases")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"hangs.toml has no {', '.join(sorted(unknown))}")
    hangs = [hang for hang in listing["hang"] if hang["name"] in (options.names or names)]
    for releases in (hang[version] for hang in hangs for version in ("faulty", "fixed") if hang[version]):
        python_with("--no-deps", *releases)

    print(
        "| Hang | Release | Found | Library's line | Fixed in | Gloo with DETAIL |\n|---|---|---|---|---|---|"
    )
    scores = {}
    with ProcessPoolExecutor() as pool:
        scoring = partial(score_of, search_only=options.search_only)
        for hang, score in zip(hangs, pool.map(scoring, hangs), strict=True):
            scores[hang["name"]] = score
            print(row(hang, score), flush=True)
    print()
    for name, score in scores.items():
        print(f"{name}: {score.finding or 'not found'}")
        for other in score.others:
            print(f"{name} also gave {other}")
    held_out = [score for name, score in scores.items() if name in listing["held_out"]]
    for title, some in (("All", list(scores.values())), ("Held out", held_out)):
        found, named = sum(score.run is not None for score in some), sum(score.is_named for score in some)
        print(f"{title}: {found} of {len(some)} found, {named} with the library's line")


if __name__ == "__main__":
    main()
