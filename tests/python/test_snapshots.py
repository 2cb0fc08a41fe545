"""Later runs fork their ranks from a snapshot of the set-up, and must come out as if they had not."""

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
began = time.process_time()
while time.process_time() < began + 0.08:
    pass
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
        def state():
            log.write("step\\n")
            files = words.read(2), open(log.name).read(), torch.load("cache/words.pt")
            return drawn, files, time.time(), random.random(), torch.rand(1)
        """,
    "a thread that has ended": """
        found = []
        thread = threading.Thread(target=lambda: found.append(rank))
        thread.start(); thread.join()
        state = lambda: found
        """,
    "a thread that still runs": """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        state = lambda: pool.submit(abs, -rank).result()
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
NO_COPY_IS_SOUND = ("a thread that still runs", "a loader's workers", "a pipe", "shared memory")
NO_COPY_IS_SOUND += ("a file that is mapped", "its process number")


def campaign(cli, set_up, snapshots):
    """What must not depend on snapshots, and how many times a rank did its set-up."""
    with socket.socket(type=socket.SOCK_DGRAM) as counter:
        counter.bind(("127.0.0.1", 0))
        counter.setblocking(False)
        cli.write("train.py", JOB.format(set_up=textwrap.dedent(set_up), port=counter.getsockname()[1]))
        cli.environment["HANGFUZZ_SNAPSHOTS"] = snapshots
        kinds = "user,nan,random,schedule,slow"
        ending = cli("fuzz", "--jobs", 1, "--runs", 12, "--vary", kinds, "--cases", snapshots, "train.py")
        set_ups = 0
        with pytest.raises(BlockingIOError):
            while counter.recv(16):
                set_ups += 1
    assert ending.finding["choices"][0]["point"] == "stops"
    findings = [(found["first_run"], found["cause"], found["choices"]) for found in ending.result["findings"]]
    return (findings, ending.result["calls"], ending.result["trace_hash"]), set_ups


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * bool(at)) for at, name in enumerate(SET_UPS)]
)
def test_snapshots_spare_the_set_up_and_change_no_result(cli, name):
    cli.write("words.txt", "abcdefghijklmnopqrstuvwxyz")
    expected, usual_set_ups = campaign(cli, SET_UPS[name], "0")
    found, set_ups = campaign(cli, SET_UPS[name], "1")
    assert found == expected
    assert set_ups == usual_set_ups if name in NO_COPY_IS_SOUND else set_ups < usual_set_ups * 2 / 3
