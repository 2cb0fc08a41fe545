"""What differs on a cluster: batches, disks, errors, kills, the order of sets, and timeouts."""

import pytest

# Lines 3 to 7 of a script.
MODEL = """\
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def step():
    model(torch.ones(1) * rank).sum().backward(); optimizer.step()
"""
TWO_NODES = ["-n", 2, "--nnodes", 2]

# By the point that finds it: its kind, the bug, a piece of the bug, and what mends it in that one's place.
BUGS = {
    "file.write": (
        "io",
        "try:\n    open(f'out{rank}', 'w').close(); dist.barrier()\nexcept OSError: pass\nstep()",
        "; dist.barrier()",
        "",
    ),
    "file.read": (
        "io",
        "torch.save(1, f'own{rank}')\ntry: torch.load(f'own{rank}'); step()\nfinally: dist.barrier()",
        "dist.barrier()",
        "dist.destroy_process_group()",
    ),
    "forward.fatal_oom": (
        "oom",
        "import contextlib\n@contextlib.contextmanager\ndef saving():\n"
        "    try: yield\n    except RuntimeError: dist.barrier(); raise\nwith saving(): step()",
        "dist.barrier(); ",
        "",
    ),
    "job.killed_saving": (
        "restart",
        "first = torch.load(f'at{rank}') if os.path.exists(f'at{rank}') else 0\n"
        "for at in range(first, 3):\n"
        "    step(); torch.save(at + 1, f'new{rank}'); os.replace(f'new{rank}', f'at{rank}')\n"
        "dist.barrier()",
        "else 0\n",
        "else 0; dist.all_reduce(first := torch.tensor(first), dist.ReduceOp.MIN)\n",
    ),
    "signal.arrives:SIGTERM": (
        "signal",
        "import signal, threading\nstop = torch.zeros(1)\n"
        "signal.signal(signal.SIGTERM, lambda *_: threading.Timer(1.5, stop.fill_, [1]).start())\n"
        "for _ in range(6):\n    step(); agreed = stop.clone()\n    if agreed: break\ndist.barrier()",
        "stop.clone()",
        "stop.clone(); dist.all_reduce(agreed)",
    ),
    "hash.order": (
        "hash",
        "for layer in set([torch.nn.Linear(1, 1), torch.nn.Linear(2, 2)]):\n"
        "    dist.all_reduce(layer.bias.data)\nstep()",
        "in set(",
        "in list(",
    ),
    "batch.no_labels": (
        "batch",
        "for labels in DataLoader(torch.tensor([[rank, -100]] * 2)):\n    labels.max() < 0 or step()",
        "labels.max() < 0 or ",
        "",
    ),
    "batch.shorter": (
        "batch",
        "for text in DataLoader([torch.full([length], rank) for length in (4, 6)]):\n"
        "    step(); dist.all_reduce(text)",
        "reduce(text)",
        "reduce(text.sum())",
    ),
    "batch.all_short": (
        "batch",
        "pad = lambda texts: torch.nn.utils.rnn.pad_sequence(texts, batch_first=True)\n"
        "for texts in DataLoader([torch.ones(length) for length in (6, 1 + rank)], 2, collate_fn=pad):\n"
        "    step(); dist.all_reduce(texts)",
        "pad_sequence(texts,",
        "pad_sequence([torch.ones(6), *texts],",
    ),
    "batch.filtered": (
        "batch",
        "keep = lambda rows: torch.tensor([row + rank / 8 for row in rows if row])\n"
        "for rows in DataLoader(range(6), batch_size=2, collate_fn=keep):\n    len(rows) and step()",
        "len(rows) and ",
        "",
    ),
    "data.size:list[8]": (
        "data",
        "for (rows,) in DataLoader([(n,) for n in range(8)], batch_size=2):\n    rank < len(rows) and step()",
        "rank < len(rows) and ",
        "",
    ),
    "data.shards": (
        "data",
        "import glob\nclass Shards(IterableDataset):\n"
        "    def __iter__(self): return iter(sorted(glob.glob('part-*'))[rank::2][:1])\n"
        "for _ in zip(range(1), DataLoader(Shards(), num_workers=1)): step()",
        "[rank::2]",
        "",
    ),
}


@pytest.mark.parametrize("point", BUGS)
def test_each_variation_finds_its_bug_and_leaves_the_fix_alone(cli, point):
    kind, bug, piece, mended = BUGS[point]
    for number in range(4):
        cli.write(f"part-{number}", "")
    options = ["--runs", 6, "--vary", kind, "train.py"]
    cli.script(MODEL + bug)
    ending = cli("fuzz", *options)
    found = {choice["point"] for finding in ending.result["findings"] for choice in finding["choices"]}
    assert point in found, ending.out
    cli.script(MODEL + bug.replace(piece, mended))
    cli("fuzz", *options).assert_ok()


def test_a_checkpoint_that_is_written_in_place_does_not_survive_a_kill(cli):
    cli.script(MODEL + "os.path.exists('last') and torch.load('last')\nstep(); rank or torch.save(1, 'last')")
    finding = cli("fuzz", "--runs", 4, "--vary", "restart", "--no-vary", "schedule", "train.py").finding
    assert (finding["kind"], finding["choices"][0]["point"]) == ("crash", "job.killed_saving")


def test_a_checkpoint_that_is_moved_into_place_survives_a_kill(cli):
    saves = "step(); rank or (torch.save(1, 'new'), shutil.move('new', 'last'))"
    cli.script(MODEL + "import shutil\nos.path.exists('last') and torch.load('last')\n" + saves)
    cli("fuzz", "--runs", 8, "--vary", "restart", "--no-vary", "schedule", "train.py").assert_ok()


def test_data_sets_of_one_length_each_keep_it(cli):
    cli.script(
        MODEL + "for length in (4, 6):\n    for text in DataLoader(torch.full([2, length], rank)):\n"
        "        step(); dist.all_reduce(text)"
    )
    cli("fuzz", "--runs", 6, "--vary", "batch", "train.py").assert_ok()


def test_a_wait_for_a_rank_that_an_injected_error_has_ended_is_no_finding(cli):
    cli.script(
        "try: open(f'out{rank}', 'w').close()\nexcept OSError: raise SystemError('no room')\n"
        "dist.monitored_barrier()"
    )
    ending = cli("fuzz", "--runs", 4, "--vary", "io", "train.py")
    ending.assert_ok()
    assert "no room" in ending.out


def test_a_suppressed_error_skips_the_rest_of_its_block(cli):
    cli.script(
        MODEL + "import contextlib\nwith contextlib.suppress(OSError):\n"
        "    open(f'out{rank}', 'w').close(); dist.barrier()\nstep()"
    )
    assert cli("fuzz", "--runs", 6, "--vary", "io", "train.py").finding["choices"][0]["point"] == "file.write"


@pytest.mark.parametrize("pair", ["'a', 'bb'", "Own(1), Own(2)"])
def test_a_set_of_two_is_seen_both_ways(cli, pair):
    cli.script(
        "class Own:\n    def __init__(self, size): self.size = size\n"
        "    def __len__(self): return self.size\n"
        f"for item in {{{pair}}}: dist.all_reduce(torch.ones(len(item)))"
    )
    cli("run", "train.py").assert_ok()
    cli.write(
        "case.json",
        '{"format": 1, "target": "train.py", "backend": "nccl", "world_size": 2, "choices": '
        '[{"point": "hash.order", "rank": null, "occurrence": 0, "value": true}]}',
    )
    assert cli("replay", "case.json").finding["kind"] == "mismatch"


SEES = """
def sees(path):
    rank == 0 and open(path, "w").close()
    dist.barrier()
    return os.path.exists(path)
"""


def test_each_node_has_its_own_local_disk_with_the_users_files(cli):
    cli.write("scratch/data", "the user's")
    cli.script(
        SEES
        + """
assert sees("shared") and sees("scratch/new") == (rank < 2) and open("scratch/data").read() == "the user's"
rank == 2 and os.mkdir("scratch/own")
dist.barrier()
assert sorted(os.listdir("scratch")) == ["data", "new" if rank < 2 else "own"]
os.chdir("scratch")
assert os.path.basename(os.getcwd()) == "scratch" and os.path.exists("own") == (rank >= 2)
"""
    )
    cli("run", "-n", 4, "--nnodes", 2, "--local-disk", "scratch", "train.py").assert_ok()
    assert [path.name for path in (cli.folder / "scratch").iterdir()] == ["data"]


def test_temporary_folders_are_a_nodes_own_only_in_a_variation(cli, tmp_path_factory):
    named = tmp_path_factory.mktemp("named") / "out"
    cli.script(SEES + "assert sees('here') and sees(sys.argv[1])\nsees('/dev/shm/cache') or dist.barrier()")
    cli("run", *TWO_NODES, "train.py", named).assert_ok()
    ending = cli("fuzz", *TWO_NODES, "--runs", 3, "--vary", "disk", "train.py", named)
    assert [finding["kind"] for finding in ending.result["findings"]] == ["mismatch"]


def test_each_node_lists_its_own_folders_in_its_own_order(cli):
    for name in ("a", "bb"):
        cli.write(f"scratch/{name}", "")
    cli.script("for name in os.listdir('scratch'): dist.all_reduce(torch.ones(len(name)))")
    ending = cli("fuzz", *TWO_NODES, "--local-disk", "scratch", "--runs", 4, "--vary", "disk", "train.py")
    assert ending.finding["choices"][0]["point"] == "disk.order"


def test_a_new_file_shows_late_only_if_that_is_asked_for(cli):
    cli.script(
        SEES + "seen = sees('new')\ntime.sleep(31); assert os.path.exists('new')\nseen or dist.barrier()"
    )
    cli("fuzz", *TWO_NODES, "--runs", 10, "train.py").assert_ok()
    assert cli("fuzz", *TWO_NODES, "--runs", 2, "--vary", "nfs", "train.py").finding["kind"] == "mismatch"


def test_a_loop_of_one_rank_is_a_warning_that_strict_counts_and_a_project_may_accept(cli):
    evaluation = "for row in DataLoader(torch.ones(3, 1)) if {} else (): model.module(row)\ndist.barrier()\n"
    cli.script(
        MODEL
        + evaluation.format("True")
        + "rank or torch.save(1, 'last')\nstep()\n"
        + evaluation.format("rank")
    )
    ending = cli("run", "train.py")
    ending.assert_ok()
    (warning,) = ending.result["warnings"]
    assert warning["site"] == "train.py:12" and warning["key"] in ending.out
    assert cli("run", "--strict", "train.py").status == 1
    cli.write("pyproject.toml", f'[tool.hangfuzz]\naccept = ["{warning["key"]}"]')
    assert cli("run", "--strict", "train.py").status == 0


@pytest.mark.long
def test_generation_ends_early_on_one_rank(cli):
    cli.script(
        """
        import transformers
        torch.manual_seed(0)
        config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=500, eos_token_id=0)
        text = transformers.GPT2LMHeadModel(config).generate(torch.tensor([[rank + 1]]), max_new_tokens=4)
        dist.all_reduce(text)
        """
    )
    assert (
        cli("fuzz", "--runs", 3, "--vary", "batch", "train.py").finding["choices"][0]["point"]
        == "generation.end"
    )


@pytest.mark.long
def test_generation_runs_to_its_limit_on_one_rank(cli):
    cli.script(
        """
        import transformers
        config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=500, eos_token_id=0)
        eager_to_end = {"max_new_tokens": 4, "sequence_bias": [[[7], 100.0]], "eos_token_id": 7}
        text = transformers.GPT2LMHeadModel(config).generate(torch.tensor([[rank + 1]]), **eager_to_end)
        dist.all_reduce(text)
        """
    )
    (choice,) = cli("fuzz", "--runs", 6, "--vary", "batch", "train.py").finding["choices"]
    assert choice["point"] == "generation.no_end"


def test_a_collate_function_is_called_once_for_a_batch_and_may_empty_its_samples(cli):
    cli.script(
        """
        def collate(samples):
            longest = torch.tensor(max(len(sample["text"].pop("ids")) for sample in samples))
            dist.all_reduce(longest, dist.ReduceOp.MAX)
            return longest
        data = [{"text": {"ids": [1] * length}} for length in (6, 1 + rank)]
        list(torch.utils.data.DataLoader(data, 2, collate_fn=collate))
        """
    )
    ending = cli("fuzz", "--runs", 3, "--vary", "batch", "train.py")
    ending.assert_ok()
    assert "handled" not in ending.result and "untried" not in ending.out
