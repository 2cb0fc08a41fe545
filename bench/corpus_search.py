"""The runs and CPU seconds that a search needs to find each bug of tests/corpus, with every kind on."""

import argparse
import json
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from processes import PROGRAM, measure

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/support"))
import corpus

MAX_RUNS = 60


def search(case: corpus.Case) -> tuple[int | None, float]:
    """The first run with a finding at a blamed line, and the CPU seconds up to it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        case.write_bug(folder)
        words = ["--runs", MAX_RUNS, "--jobs", 1, "--backend", case.backends[0], *case.cluster("fuzz")]
        words += ["--no-vary", "signal"] * ("lightning" in case.name)  # Every Lightning job has that hang.
        command = [PROGRAM, "fuzz", "--json", "result.json", *words, corpus.SCRIPT]
        usage = measure(command, folder, until=lambda: any(folder.glob(".hangfuzz/cases/*.json")))
        findings = json.loads((folder / "result.json").read_text())["findings"]
    blamed = {f"{corpus.SCRIPT}:{line}" for line in case.blame}
    found = (each for each in findings if blamed & {call["site"] for call in each["cause"] + each["stuck"]})
    return min((each["first_run"] for each in found), default=None), usage.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    bugs = [
        case
        for case in corpus.cases()
        if case.finds in ("run", "fuzz") and case.name in (names or [case.name])
    ]
    print("| Bug | Runs | CPU seconds |\n|---|---|---|")
    runs, seconds = [], []
    with ProcessPoolExecutor() as pool:
        for case, (run, cpu) in zip(bugs, pool.map(search, bugs), strict=True):
            print(f"| `{case.name}` | {run or 'not found'} | {cpu:.1f} |", flush=True)
            runs.append(run or MAX_RUNS + 1)
            seconds.append(cpu)
    print(f"| The median of {len(bugs)} | {statistics.median(runs):g} | {statistics.median(seconds):.1f} |")


if __name__ == "__main__":
    main()
