"""Later runs fork their ranks from snapshots, and must come out as if they had not."""

import contextlib
import functools
import json
import socket
import textwrap

import pytest

# The set-up's state decides the sizes of the calls, so that the trace hash shows any difference in it.
JOB = """\
import os, random, socket, threading, time, zlib, numpy, torch, torch.distributed as dist, hangfuzz
dist.init_process_group("nccl"); rank = dist.get_rank()
torch.cuda.set_device(rank)
state = lambda: ()
{set_up}
# No `while`: its checks would differ from run to run, and might be given a control run.
next(filter((time.process_time() + 0.08).__lt__, iter(time.process_time, None)))
with socket.socket(type=socket.SOCK_DGRAM) as counter:
    counter.sendto(b"set up", ("127.0.0.1", {port}))
del counter
model = torch.nn.Linear(2, 1).cuda()
for step in range(2):
    if hangfuzz.vary("stops", False) and step == 1:
        break
    model(torch.ones(2, device="cuda")).backward()
    digest = torch.tensor(zlib.crc32(repr(state()).encode()), device="cuda")
    dist.all_reduce(digest)
    dist.all_reduce(torch.zeros(digest.item() % 9973, device="cuda"))
"""
SET_UPS = {
    "files, clocks and generators": """
        words = open("words.txt", "rb", buffering=0)
        words.read(rank + 1)
        log = open(f"log{rank}.txt", "w", buffering=1)
        log.write("began\\n")
        if rank == 0 and not os.path.exists("cache/words.pt"):
            os.mkdir("cache")
            torch.save(torch.arange(5), "cache/words.pt")
        dist.barrier()
        drawn = time.time(), random.random(), numpy.random.rand(), torch.rand(1), torch.rand(1, device="cuda")
        import multiprocessing, tempfile; tempfile.mktemp(); multiprocessing.Lock()
        def state():
            log.write(tempfile.mktemp())
            multiprocessing.Lock()  # Its name is drawn from an unseeded generator too.
            files = words.read(2), open(log.name).read(), torch.load("cache/words.pt")
            return drawn, files, time.time(), random.random(), random.Random().random(), torch.rand(1)
        """,
    "a thread that has ended": """
        found = []
        thread = threading.Thread(target=lambda: found.append(rank))
        thread.start(); thread.join()
        state = lambda: found
        """,
    "an idle pool of threads": """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        state = lambda: pool.submit(abs, -rank).result()
        """,
    "a thread of its own": """
        import queue
        asked, told = queue.Queue(), queue.Queue()
        def count():
            for number in range(99):
                told.put(asked.get() + number)
        threading.Thread(target=count, daemon=True).start()
        ask = lambda: (asked.put(0), told.get())
        ask()
        state = ask
        """,
    "a loader's workers": """
        batches = iter(torch.utils.data.DataLoader(range(9), num_workers=1))
        state = lambda: next(batches)
        """,
    "a pipe": """
        reader, writer = os.pipe()
        os.write(writer, b"abcdefgh")
        state = lambda: os.read(reader, 1)
        """,
    "shared memory": """
        count = torch.zeros(1).share_memory_()
        state = lambda: count.add_(1)
        """,
    "a file that is mapped": """
        table = numpy.memmap(f"table{rank}", mode="w+", shape=4)
        def state():
            table[0] += 1
            return open(table.filename, "rb").read()
        """,
    "its process number": """
        mine = os.getpid()
        state = lambda: mine == os.getpid()
        """,
    "a race on a file": """
        was_first = not os.path.exists("claim")
        open("claim", "a").close()
        state = lambda: was_first
        """,
    "another folder": """
        os.makedirs("outputs", exist_ok=True)
        os.chdir("outputs")
        def state():
            open(f"{rank}-{step}", "w").close()
            return sorted(name for name in os.listdir() if name.startswith(str(rank)))
        """,
    "a value from another rank": """
        seed = [random.random()]
        dist.broadcast_object_list(seed, src=1)
        state = lambda: seed
        """,
    "generators that it uses only later": """
        torch.manual_seed(0)
        state = lambda: (random.random(), numpy.random.rand(), random.Random().random(), torch.rand(1))
        """,
}
NO_COPY_IS_SOUND = (
    "a thread of its own",
    "a pipe",
    "a file that is mapped",
    "its process number",
)


TRAINING = """\
import random, socket, torch, torch.distributed as dist, concurrent.futures
dist.init_process_group("nccl"); rank = dist.get_rank()
torch.cuda.set_device(rank); torch.manual_seed(rank)
class Noisy(torch.utils.data.Dataset):
    def __len__(self): return 3
    def __getitem__(self, index): return torch.rand(2) + index
loader = torch.utils.data.DataLoader(Noisy(), shuffle=True, {loader})
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1).cuda())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
log, tracker, step = open(f"log{{rank}}", "w", buffering=1), concurrent.futures.ThreadPoolExecutor(1), 0
for epoch in range(2):
    for batch in loader:
        sum(range(10_000_000 * (step == 1)))
        with socket.socket(type=socket.SOCK_DGRAM) as counter:
            counter.sendto(b"step", ("127.0.0.1", {port}))
        del counter
        loss = model(batch.cuda()).square().sum()
        loss.backward(); optimizer.step(); optimizer.zero_grad()
        print(tracker.submit(float, loss.item()).result(), random.Random().random(), file=log)
        digest = torch.tensor(sum(open(log.name, "rb").read()), device="cuda")
        dist.all_reduce(digest)
        dist.all_reduce(torch.zeros(digest.item() % 997, device="cuda"))
        step += 1
        if step > 4 and loss.item() > 1e6:
            dist.barrier()
"""


def campaign(cli, script, snapshots, kinds, runs):
    """What must not depend on snapshots, and how many times the ranks came to the script's counter."""
    with socket.socket(type=socket.SOCK_DGRAM) as counter:
        counter.bind(("127.0.0.1", 0))
        cli.write("train.py", script(port=counter.getsockname()[1]))
        cli.environment["HANGFUZZ_SNAPSHOTS"] = snapshots
        running = cli.start(
            "fuzz",
            "--json",
            "result.json",
            "--jobs",
            "1",
            "--runs",
            str(runs),
            "--vary",
            kinds,
            "--cases",
            snapshots,
            "train.py",
        )
        count, has_ended = 0, False
        counter.settimeout(0.1)
        while not has_ended:
            has_ended = running.poll() is not None
            with contextlib.suppress(TimeoutError):
                while counter.recv(16):
                    count += 1
    result = json.loads((cli.folder / "result.json").read_text())
    findings = [(found["first_run"], found["cause"], found["choices"]) for found in result["findings"]]
    assert findings and not result["inconclusive"], result
    return (findings, result["calls"], result["trace_hash"]), count


def first_is_quick(names):
    return [pytest.param(name, marks=[pytest.mark.long] * bool(at)) for at, name in enumerate(names)]


@pytest.mark.parametrize("name", first_is_quick(SET_UPS))
def test_snapshots_spare_the_set_up_and_change_no_result(cli, name):
    cli.write("words.txt", "abcdefghijklmnopqrstuvwxyz")
    script = functools.partial(JOB.format, set_up=textwrap.dedent(SET_UPS[name]))
    (expected, usual), (found, set_ups) = (
        campaign(cli, script, on, "user,nan,random,schedule,slow", 12) for on in "01"
    )
    assert found == expected
    share = 4 / 5 if name == "a loader's workers" else 2 / 3  # There, more runs miss their snapshots.
    # A snapshot from before the set-up spares none, and a finding that came from it is run again.
    assert set_ups >= usual if name in NO_COPY_IS_SOUND else set_ups < usual * share


@pytest.mark.parametrize(
    "loader",
    first_is_quick(
        ["num_workers=1", "num_workers=0", "num_workers=2, persistent_workers=True, pin_memory=True"]
    ),
)
def test_snapshots_spare_the_steps_before_a_choice_and_change_no_result(cli, loader):
    script = functools.partial(TRAINING.format, loader=loader)
    (expected, usual), (found, steps) = (campaign(cli, script, on, "nan,branch", 8) for on in "01")
    assert found == expected
    assert steps < usual


def test_a_fork_that_goes_wrong_is_no_finding_and_ends_the_use_of_snapshots(cli):
    cli.script("""
        import psutil
        me = psutil.Process()
        sum(range(10_000_000)); dist.barrier()
        torch.nn.Linear(1, 1)(torch.ones(1)).backward()
        assert me.pid == int(os.readlink("/proc/self"))
        dist.barrier()
        """)
    ending = cli("fuzz", "--backend", "gloo", "--vary", "nan", "--runs", 3, "train.py")
    ending.assert_ok()
    assert "handled" not in ending.result and "snapshots were switched off" in ending.out


def test_a_search_changes_neither_a_workers_batch_nor_whether_a_function_can_be_pickled(cli):
    cli.script("""
        import pickle
        rows = torch.arange(4096).view(-1, 4).to(torch.uint16)
        (first, second), *_ = torch.utils.data.DataLoader(rows[:2], 2, num_workers=1, collate_fn=list)
        assert (first.dtype, second.tolist()) == (torch.uint16, [4, 5, 6, 7])
        assert first.untyped_storage().nbytes() < rows.nbytes
        def tokenize(text):
            if text: return text
        import builtins
        assert [pickle.dumps(getattr(builtins, name, 0)) for name in tokenize.__code__.co_names]
        """)
    cli("fuzz", "--backend", "gloo", "--runs", 1, "train.py").assert_ok()
