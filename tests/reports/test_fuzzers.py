"""libFuzzer on the parsers, from seeds that are made here. HANGFUZZ_FUZZ_SECONDS sets each target's time."""

import json
import os
import subprocess
from pathlib import Path

import nccl_dumps as nccl
import pytest

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build/fuzzers"


def fuzz(target, seeds, folder):
    compiler = ["-DCMAKE_CXX_COMPILER=clang++-19"]
    subprocess.run(["cmake", "-S", HERE / "fuzzers", "-B", BUILD, "-G", "Ninja", *compiler], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", target], check=True)
    corpus = BUILD / f"{target}_corpus"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed_{number}").write_bytes(seed)
    seconds = os.environ.get("HANGFUZZ_FUZZ_SECONDS", "120")
    options = [
        f"-max_total_time={seconds}",
        "-timeout=60",
        "-seed=1",
        "-print_final_stats=1",
        f"-artifact_prefix={BUILD}/",
    ]
    subprocess.run([BUILD / target, *options, corpus], cwd=folder, check=True)


def test_dumps(cli, tmp_path):
    ranks = nccl.job(2, steps=1)
    for rank, order in zip(ranks, ["01", "10"], strict=True):
        rank.join("1", [0, 1])
        rank.transfer(f"send {rank.rank}->{1 - rank.rank}", f"recv {rank.rank}<-{1 - rank.rank}")
        for group in order:
            rank.call("all_reduce", group=group, state="scheduled")
    jobs = [nccl.write(ranks, tmp_path / form, form=form) for form in ("pickle", "json")]
    jobs += [nccl.write(nccl.disagreeing_job(2, steps=2), tmp_path / "small")]
    jobs += [sorted(folder.glob("rank_*")) for folder in sorted((HERE / "gloo_2_14").glob("*/"))]
    cli("run", "meter-wrong-device", "-n", "2", "--dumps", "exported")
    jobs += [sorted((tmp_path / "exported").iterdir())]

    call = {
        "group": 0,
        "sequence": 1,
        "op": "send",
        "peer": 1,
        "site": "a.cpp:1",
        "index": 1,
        "progress": "pending",
    }
    record = {
        "state": "blocked",
        "place": call,
        "awaits": 1,
        "events": [call, call | {"index": 2, "behind": 1}],
    }
    trace = {"groups": [{"name": "world", "members": [0, 1], "backend": "gloo"}], "ranks": [record, record]}
    seeds = [b"\n----\n".join(path.read_bytes() for path in paths) for paths in jobs]
    fuzz(
        "fuzz_dumps",
        [*seeds, json.dumps({"format": 1, "hangfuzz": "trace", "trace": trace}).encode()],
        tmp_path,
    )


def test_results(cli, tmp_path):
    commands = [
        ("run", "meter-wrong-device"),
        ("fuzz", "--runs", "10", "amp-skipped-step"),
        ("suite", "--runs", "1", "all-reduce-loop"),
    ]
    fuzz("fuzz_result", [json.dumps(cli(*command).result).encode() for command in commands], tmp_path)
