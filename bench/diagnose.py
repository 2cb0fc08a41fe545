"""`hangfuzz diagnose` beside PyTorch's fr_trace, on the same Flight Recorder dumps.

The dumps are in NCCL's form, derived from PyTorch's source. Their ring buffers have wrapped, and the last
rank disagrees with the others at the last call.
"""

import argparse
import os
import pickle
import pickletools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from processes import PROGRAM

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/reports"))

import nccl_dumps  # noqa: E402


def write_dumps(folder: Path, ranks: int, entries: int) -> None:
    for numbers, last_call in ((range(ranks - 1), "all_reduce"), ([ranks - 1], "all_reduce_barrier")):
        rank = nccl_dumps.Rank(0, ranks)
        for call in range(2 * entries):
            rank.call("all_reduce", 1024 << call % 4, line=10 + call % 4)
        rank.call(last_call, 1, state="scheduled", line=20)
        # Like PyTorch's own pickler, this memoises only what is used twice.
        data = pickletools.optimize(pickle.dumps(rank.dump(entries), protocol=2))
        for number in numbers:
            (folder / f"comm_lib_trace_rank_{number}").write_bytes(data)


def measure(command: list[str], must_say: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and one process's exact peak of memory in MiB, which sampling would miss."""
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    if must_say not in output:
        sys.exit(f"{command[0]} did not find the mismatch:\n{output[-2000:]}")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--entries", type=int, default=2000)
    parser.add_argument("--program", default=str(PROGRAM))
    options = parser.parse_args()
    last = options.ranks - 1
    with tempfile.TemporaryDirectory() as folder:
        write_dumps(Path(folder), options.ranks, options.entries)
        ours = measure([options.program, "diagnose", folder], f"rank {last} calls barrier")
        peer = measure(
            [str(Path(sys.executable).with_name("torchfrtrace")), folder], "COLLECTIVE_TYPE_MISMATCH"
        )
    print(f"{options.ranks:,} dumps of {options.entries:,} entries")
    print(f"  {'':18} {'seconds':>9} {'CPU seconds':>12} {'peak MiB':>9}")
    ratios = tuple(theirs / own for theirs, own in zip(peer, ours, strict=True))
    for name, (seconds, cpu, memory) in (("hangfuzz diagnose", ours), ("fr_trace", peer), ("ratio", ratios)):
        print(f"  {name:18} {seconds:9.1f} {cpu:12.1f} {memory:9.1f}")


if __name__ == "__main__":
    main()
