"""Large models: shape-only tensors, --shrink-model and the memory guard."""

import json
import pickle
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from checkout import PROGRAM, ROOT

from hangfuzz._shrink import configs, summaries

LARGE = Path(__file__).parent / "large"
LLAMA = ROOT / "examples/llama"
GIB = 1 << 30
SMALL = "--layers 1 --width 32 --words 96 --length 16".split()
long = pytest.mark.long


def measured(cli, command, *words):
    """The result, and the most memory (PSS) that the command and all its processes had at once."""
    process = cli.start(command, "--json", "result.json", *map(str, words), stdout=subprocess.DEVNULL)
    top, peak, began = psutil.Process(process.pid), 0, time.monotonic()
    while process.poll() is None:
        total = 0
        for member in (top, *top.children(recursive=True)):
            try:
                total += member.memory_full_info().pss
            except psutil.Error:
                continue
        peak = max(peak, total)
        time.sleep(1)
    result = json.loads((cli.folder / "result.json").read_text())
    print(f"\n{result['runs']} runs, {time.monotonic() - began:.0f} s, {peak / GIB:.1f} GiB")
    return result, peak


def calls_of(cli, ways, *options):
    shutil.rmtree(cli.folder / "dumps", ignore_errors=True)
    ending = cli("run", "--dumps", "dumps", *options, LARGE / "transformer.py", *SMALL, "--ways", ways)
    ending.assert_ok()
    assert any("shape-only" in note for note in ending.result.get("notes", [])) == ("--shape-only" in options)
    rows = [line.split()[4:] for line in ending.out.splitlines() if re.match(r"ddp \d+ 0 ", line)]
    losses, means, norms = map(set, zip(*rows, strict=True))
    assert (len(losses), len(means), len(norms)) == (len(rows), 1, 1)  # Equal only after a reduction.
    dumps = [pickle.loads(path.read_bytes()) for path in sorted((cli.folder / "dumps").iterdir())]
    for entry in (entry for dump in dumps for entry in dump["entries"]):
        if entry["frames"][0]["name"] == "checkpoint" and entry["input_dtypes"] == ["Byte"]:
            entry.update(input_sizes=None, output_sizes=None)  # A pickle, with the lengths of files in it.
    fields = "profiling_name", "process_group", "input_sizes", "output_sizes", "input_dtypes", "frames"
    return [[[entry[field] for field in fields] for entry in dump["entries"]] for dump in dumps]


@pytest.mark.parametrize(
    ("ways", "ranks"), [("ddp,fsdp2", 2), pytest.param("ddp,amp,views,fsdp1,fsdp2", 3, marks=long)]
)
def test_a_shape_only_run_makes_the_calls_of_a_real_one(cli, ways, ranks):
    real = calls_of(cli, ways, "-n", ranks)
    assert len(real) == ranks and len(real[0]) > 40
    assert calls_of(cli, ways, "-n", ranks, "--shape-only", 256) == real


@long
def test_a_billion_parameters_at_eight_ranks_fit_in_4_gib(cli):
    result, peak = measured(cli, "run", "-n", 8, "--shrink-model", LARGE / "transformer.py")
    assert result["verdict"] == "ok" and peak < 4 * GIB


@long
@pytest.mark.parametrize("way", ["ddp", "amp", "views", "fsdp1", "fsdp2"])
def test_made_up_values_raise_no_false_alarm(cli, way):
    script = LARGE / "transformer.py", *SMALL, "--ways", way
    cli("fuzz", "--runs", 60, "--shape-only", 256, *script).assert_ok()


def test_a_rank_that_runs_ahead_changes_no_made_up_value(cli):
    """Rank 1 is still late for its gradients' all-reduce when the call that it ran ahead of completes."""
    late = [("schedule.order", None, 0, 1), ("schedule.pause", 0, 0, True), ("rank.slow", 1, 13, 45.0)]
    case = {
        "format": 1,
        "target": str(LARGE / "transformer.py"),
        "arguments": [*map(str, SMALL), "--ways", "amp"],
        "backend": "nccl",
        "parameters": {"shape-only": "256"},
        "world_size": 2,
    }
    printed = []
    for choices in ([], late):
        named = [
            dict(zip(("point", "rank", "occurrence", "value"), choice, strict=True)) for choice in choices
        ]
        cli.write("case.json", json.dumps(case | {"choices": named}))
        ending = cli("replay", "case.json")
        ending.assert_ok()
        printed.append({line for line in ending.out.splitlines() if line.startswith("amp ")})
    assert len(printed[0]) == 6 and printed[0] == printed[1]


def test_what_is_remembered_of_one_call_is_not_taken_for_another(cli):
    cli.script("""
        def layouts(device):
            x, flags = torch.ones(32, 16, device=device), torch.ones(32, 16, dtype=torch.bool, device=device)
            for y in (x, x.t(), x.t().contiguous(), x.half(), x[:24], flags):
                for made in (y * 2, y * 2.0, y * True, y.sum(0), y.sum(1), y.sum(1, True), *y.max(0)):
                    yield made.shape, made.stride(), made.dtype
        assert list(layouts("cpu")) == list(layouts("meta"))

        real, made_up = torch.full((512,), 3), torch.rand(512).long()
        assert real.sum() == 1536 and made_up.sum() != made_up[:256].sum() and real.sum() == 1536

        def count(_):  # In a worker, where nothing is large.
            ones = [torch.ones(512)]
            torch._foreach_add_(ones, 1)
            return ones[0].cumsum(0)[-1].item()
        assert count(0) < 1
        assert list(torch.utils.data.DataLoader([0], collate_fn=count, num_workers=1)) == [1024]
    """)
    cli("run", "-n", 1, "--backend", "gloo", "--shape-only", 256, "train.py").assert_ok()


def test_made_up_values_are_those_that_saved_cases_were_found_with(cli):
    cli.script("""
        x, bucket, small = torch.arange(512.0).view(32, 16), torch.zeros(512), torch.arange(16.0)
        y = x.mm(x.t()).mm(x) + small
        row = y.sum(0)
        part = bucket[16:32]
        assert torch.mul(row, 2, out=part) is part and torch.equal(part, row * 2)
        torch._foreach_add_([y, row], [x, small], alpha=0.5)
        numbers = y[0, 0], y[3, 5], row[2], bucket.norm(), *torch.var_mean(y), *torch._foreach_norm([y, row])
        print("made up:", *(f"{number:.4f}" for number in numbers))
    """)
    ending = cli("run", "-n", 1, "--backend", "gloo", "--shape-only", 256, "train.py")
    ending.assert_ok()
    assert "made up: 0.3364 0.3563 1.6226 0.7212 0.5603 0.7476 0.6707 19.2997" in ending.out


def test_pieces_are_cut_and_pasted_as_bytes_would_be():
    def spelt(pieces):
        assert all(piece.start < piece.end for piece in pieces)
        return [(at, p.summary.digest, at - p.origin) for p in pieces for at in range(p.start, p.end)]

    draw = random.Random(1)
    pieces = [summaries.Piece(0, 24, 0, summaries.Summary(0))]
    for digest in range(1, 200):
        expected = spelt(pieces)
        start, end = sorted(draw.choices(range(25), k=2))
        assert spelt(summaries.cut(pieces, start, end, start)) == expected[start:end]
        if start < end:
            summaries.paste(pieces, [summaries.Piece(0, end - start, 0, summaries.Summary(digest))], start)
            expected[start:end] = [(at, digest, at - start) for at in range(start, end)]
        assert spelt(pieces) == expected


BRANCH_ON_THE_LOSS = """
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4096, 4096))
    for step in range(2):
        loss = model(torch.randn(64, 4096)).square().mean()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        mean, count = loss.detach().clone(), torch.tensor([rank + 1.5])
        dist.all_reduce(mean)
        dist.all_reduce(count)
        assert count.item() == 4
        if norm.item() < 1:
            dist.barrier()
        if mean.item() < 0.5:
            dist.barrier()
        if loss.item() < 0.01:
            dist.barrier()
"""


@long
def test_a_scalar_varies_and_is_equal_across_ranks_only_after_a_reduction(cli):
    cli.script(BRANCH_ON_THE_LOSS)
    only_values = ["--vary", "value", "--no-vary", "branch"]
    ending = cli("fuzz", "--backend", "gloo", "--shrink-model", *only_values, "--runs", 20, "train.py")
    assert ending.finding["choices"][0]["point"].startswith("shape_only.")
    assert ending.lines() & {13, 15, 17} == {17}


@long
def test_replicas_that_drift_apart_are_told_without_values(cli):
    cli.script("""
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4096, 4096, bias=False))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(3):
            loss = model(torch.randn(64, 4096)).square().mean()
            loss.backward()
            if loss.item() < 100:
                optimizer.step()
    """)
    ending = cli("fuzz", "--backend", "gloo", "--shrink-model", "--vary", "value", "--runs", 30, "train.py")
    assert ending.finding["kind"] == "divergence"


@long
def test_an_error_that_made_up_values_may_have_caused_is_inconclusive(cli):
    cli.script("assert torch.randn(512, 512).softmax(1).sum().item() > 500")
    ending = cli("run", "--backend", "gloo", "--shrink-model", "train.py")
    assert ending.status == 3 and "made up" in ending.out


def test_transformers_models_are_built_small_from_their_config_alone(cli):
    shutil.copytree(LLAMA / "llama-7b", cli.folder / "7b")
    (cli.folder / "7b/model.safetensors").write_text("Reading this would fail.")
    ending = cli("run", "--shrink-model", LARGE / "pretrained.py")
    ending.assert_ok()
    notes = "\n".join(ending.result["notes"])
    assert "LlamaConfig: num_hidden_layers 32 to 2, hidden_size 4096 to 256" in notes
    assert "did not read those of 7b" in notes


@long
def test_a_shrunk_model_of_each_family_trains(cli):
    cli("run", "-n", 1, "--shrink-model", LARGE / "families.py").assert_ok()


@long
def test_a_width_that_the_script_spells_out_is_kept_and_a_lost_layer_is_no_finding(cli):
    cli.script("""
        from transformers import BertConfig, BertModel
        model = BertModel(BertConfig())
        torch.nn.Linear(768, 2)(model(torch.ones(1, 4, dtype=torch.long)).pooler_output)
        model.encoder.layer[11].requires_grad_(False)
    """)
    ending = cli("run", "--backend", "gloo", "--shrink-model", "train.py")
    assert ending.status == 3 and "index 11 is out of range" in ending.result["inconclusive"][0]["summary"]


def shrunk(fixed=(), **settings):
    config = SimpleNamespace(**{"num_hidden_layers": 12, "hidden_size": 1024, "num_heads": 8, **settings})
    configs.shrink(config, set(fixed))
    return config


def test_shrinking_keeps_a_layer_of_each_kind():
    assert shrunk().num_hidden_layers == 2
    assert shrunk(layer_types=["near", "near", "far"] * 4).layer_types == ["near", "near", "far"]
    assert shrunk(first_k_dense_replace=3).num_hidden_layers == 4
    assert shrunk(cross_attention_layers=[3, 8]).num_hidden_layers == 9


def test_shrinking_narrows_all_widths_alike_or_none_and_only_once():
    config = shrunk(intermediate_size=2816, vocab_size=32000)
    assert (config.hidden_size, config.intermediate_size, config.vocab_size) == (64, 176, 32000)
    assert configs.shrink(config, set()) == []
    assert shrunk(rope_parameters={"mrope_section": [16, 24, 24]}).hidden_size == 1024
    assert shrunk(bottleneck=512).hidden_size == 1024
    assert shrunk(fixed=[1024]).hidden_size == 1024


@pytest.mark.parametrize("limited", ["machine", pytest.param("cgroup", marks=long)])
def test_a_job_is_stopped_before_memory_runs_out(cli, limited):
    """The command sees the test's own figures for memory, in a mount namespace."""
    namespace = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives no mount namespace")

    def leave(mebibytes):
        left = {"machine": 8192, "cgroup": 4096, limited: mebibytes}
        with open(cli.folder / "meminfo", "r+") as figures:
            figures.write(f"MemTotal: {8 << 20} kB\nMemAvailable: {left['machine'] << 10:10} kB\n")
        for name in ("cgroup/memory.current", "cgroup/memory/memory.usage_in_bytes"):
            cli.write(name, str(4096 - left["cgroup"] << 20))

    for name in ("meminfo", "cgroup/memory.max", "cgroup/memory/memory.limit_in_bytes"):
        cli.write(name, str(4 * GIB))
    leave(4000)
    cli.script("print('building', flush=True); any(iter(lambda: False, True))")
    mounts = 'mount --bind meminfo /proc/meminfo && mount --bind cgroup /sys/fs/cgroup && exec "$@"'
    command = [*namespace, "sh", "-c", mounts, "-", PROGRAM, "run", "-n1", "--patience=60", "train.py"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    cli.environment["HANGFUZZ_PYTHON"] = sys.executable  # A warm one would be outside the namespace.
    process = subprocess.Popen(command, cwd=cli.folder, env=cli.environment, **pipes)
    assert "building" in process.stdout.readline()
    leave(100)
    message = " ".join(process.communicate()[1].split())
    assert process.returncode == 2
    assert "train.py:3" in message and "100 of" in message and "--shrink-model" in message


LLAMA_SEARCH = (
    *"-n 8 --shrink-model --steps 3 --short-epochs 2 --jobs 2".split(),
    *"train.py eval_every=2 save_every=2 log_every=2".split(),
)


@long
@pytest.mark.parametrize(
    ("bug", "runs", "blamed"),
    [
        (None, 20, None),
        ("stream", 1, "loss = model(input_ids=batch"),
        ("save", 1, "dcp.save("),
        ("resume", 20, "dcp.load("),
    ],
)
def test_the_llama_example_is_clean_and_each_planted_bug_is_found(cli, bug, runs, blamed):
    shutil.copytree(LLAMA, cli.folder, dirs_exist_ok=True)
    if bug:
        subprocess.run(["patch", "--quiet", "train.py", f"bugs/{bug}.diff"], cwd=cli.folder, check=True)
    result, peak = measured(cli, "fuzz", "--runs", runs, *LLAMA_SEARCH)
    assert peak < 8 * GIB
    assert (result["verdict"] == "ok") == (bug is None)
    if bug:
        lines = (cli.folder / "train.py").read_text().splitlines()
        sites = [call["site"] for call in result["findings"][0]["cause"] if "train.py" in call["site"]]
        assert any(blamed in lines[int(site.rpartition(":")[2]) - 1] for site in sites), result["findings"]


def test_a_dtensor_is_shape_only_without_gpus_too(cli):
    cli.script("""
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        distribute_tensor(torch.rand(4), init_device_mesh("cpu", (2,)), [Shard(0)]).sum()
        """)
    cli("run", "--backend", "gloo", "--shape-only", 10000, "train.py").assert_ok()
