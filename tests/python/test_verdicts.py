"""No `ok` that was not earned, and no blame that was not earned."""

import pytest

long = pytest.mark.long


def slow(*values):
    return pytest.param(*values, marks=long)


def run(cli, body, *words):
    cli.script(body)
    return cli(*(words or ["run"]), "--backend", "gloo", "train.py")


def assert_inconclusive(ending, *texts):
    assert ending.status == 3, ending.out + ending.err
    (reason, *_) = ending.result["inconclusive"]
    assert all(text in f"{reason['summary']} {reason.get('detail')}" for text in texts), reason


def test_a_job_that_never_trains_is_inconclusive_and_shows_what_it_swallowed(cli):
    body = """
        import logging, threading, traceback
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        try: model(torch.load("missing.pt"))
        except OSError: traceback.print_exc()
        try: {}["no such key"]
        except KeyError: logging.exception("skipped")
        reader = threading.Thread(target=lambda: 1 / 0); reader.start(); reader.join()
        optimizer.step()
        """
    ending = run(cli, body, "fuzz", "--runs", 2)
    assert_inconclusive(ending, "model at train.py:4", "missing.pt", "no such key", "ZeroDivisionError")
    assert "ZeroDivisionError" in ending.out


@long
@pytest.mark.parametrize(
    "build",
    [
        "torch.optim.Adam(model.parameters())",
        "fsdp.FullyShardedDataParallel(model, device_id=torch.device('cpu'))",
        "fsdp.fully_shard(model)",
        "parallel.parallelize_module(model, dist.init_device_mesh('cpu', (2,)), parallel.ColwiseParallel())",
    ],
)
def test_each_way_to_set_out_to_train_counts(cli, build):
    imports = "from torch.distributed import fsdp; from torch.distributed.tensor import parallel"
    ending = run(cli, f"{imports}\nmodel = torch.nn.Linear(2, 2)\n{build}")
    assert_inconclusive(ending, "train.py:5", "no rank makes a forward pass")


@pytest.mark.parametrize(
    "work",
    [
        "if rank: model.forward(torch.ones(2))",
        slow("model.weight.sum().backward()"),
        slow("with torch.no_grad(): model.eval()(torch.ones(2))"),
        slow("model.bias.grad = torch.ones(1); optimizer.step()"),
    ],
)
def test_any_pass_on_any_rank_is_enough(cli, work):
    run(
        cli, f"model = torch.nn.Linear(2, 1); optimizer = torch.optim.SGD(model.parameters())\n{work}"
    ).assert_ok()


@long
def test_a_function_need_not_train(cli):
    cli.write("checks.py", "import torch\ndef check(): torch.optim.SGD([torch.zeros(1)])")
    cli("run", "--backend", "gloo", "checks.py::check").assert_ok()


THREAD = "import threading; thread = threading.Thread(target=lambda: dist.barrier(), daemon=True)\n"
CHILD = """\
def evaluate(*unused):
    try: dist.all_reduce(torch.ones(1))
    except RuntimeError: pass
"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"{THREAD}if rank: thread.start()", "train.py:3 was never made"),
        (f"{CHILD}torch.multiprocessing.Process(target=evaluate).start()", "train.py:4 was refused"),
        slow(
            f"{CHILD}[*torch.utils.data.DataLoader([0], num_workers=1, worker_init_fn=evaluate)]", "refused"
        ),
        slow(
            "[*torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda _: dist.barrier())]",
            "refused",
        ),
    ],
)
def test_a_call_that_was_moved_dropped_or_refused_is_inconclusive(cli, body, cause):
    assert_inconclusive(run(cli, body), cause)


def test_threads_whose_calls_keep_their_order_are_ok(cli):
    body = """
        import concurrent.futures, torch.distributed.checkpoint as dcp
        pool, own = concurrent.futures.ThreadPoolExecutor(1), dist.new_group()
        for step in range(2):
            saved = dcp.async_save({"step": torch.ones(1)}, checkpoint_id=f"{step}", process_group=own)
            dist.barrier()
            saved.result()
            for group, overlaps in ((own, True), (None, False)):
                done = pool.submit(dist.barrier, group)
                if overlaps: dist.barrier()
                done.result()
        class Session:
            def __del__(self): dist.barrier(); dist.destroy_process_group(); print("closed")
        session = Session()
        """
    ending = run(cli, body)
    ending.assert_ok()
    assert (ending.out + ending.err).count("closed") == 2


@pytest.mark.parametrize(
    "body",
    [
        "class Log:\n  def __del__(self): dist.barrier()\nif rank: log = Log()",
        slow("import weakref\nif rank: weakref.finalize(dist, lambda: dist.barrier())"),
        slow("import atexit\nif rank: atexit.register(lambda: dist.barrier())"),
    ],
)
def test_a_call_that_one_rank_makes_at_exit_is_a_finding(cli, body):
    assert run(cli, body).finding["kind"] == "mismatch"


def test_one_more_sample_raises_no_error_in_the_script(cli):
    body = """
        class Base(torch.utils.data.Dataset):
            def __init__(self): self.items = list(range(8))
            def __len__(self): return len(self.items)
            def __getitem__(self, index): return self.items[index]
        class Child(Base):
            def __init__(self): self.items, self.table = list(range(8)), torch.arange(8)
            def __getitem__(self, index): return self.table[index]
            def __getitems__(self, indices): return list(self.table[indices])
        data = Child()
        read = [data.items[index] + data[index] for index in range(len(data))]
        batches = list(torch.utils.data.DataLoader(data, batch_size=3))
        if len(read) == 9 and rank: dist.barrier()
        """
    (choice,) = run(cli, body, "fuzz", "--vary", "data", "--runs", 4).finding["choices"]
    assert (choice["point"], choice["value"]) == ("data.size:Child[8]", 9)


@long
def test_a_run_that_one_more_sample_broke_is_dropped(cli):
    body = """
        data, weights = torch.utils.data.TensorDataset(torch.ones(8)), [1] * 8
        dist.all_reduce(torch.tensor(sum(weights[index] for index in range(len(data)))))
        """
    ending = run(cli, body, "fuzz", "--vary", "data", "--runs", 4)
    ending.assert_ok()
    assert "IndexError" not in ending.out and "was dropped" in ending.out


def test_errors_are_told_apart_by_where_they_arise(cli):
    cli.script("""
        import signal, hangfuzz
        from hangfuzz._launch.own_errors import own_error_in
        from hangfuzz._shrink import digests
        from hangfuzz._variations import forwards
        from hangfuzz._cuda import modes
        torch.cuda.set_device(rank)
        model, x = torch.nn.Linear(2, 1).cuda(), torch.ones(2, device="cuda")
        def recurse(): x + x; recurse()
        def is_ours(line):
            try: exec(line)
            except Exception as error: return own_error_in(error) is not None
            raise SystemExit(f"no error from {line}")
        users = [
            "open('missing')", "open()", "time.sleep('1')", "time.sleep(-1)", "os.stat('missing')",
            "os.listdir('missing')", "torch.load('missing')", "signal.signal(1)", "signal.signal(-1, print)",
            "model()", "model(x[:1])", "model(x.cpu())", "model.missing", "model.load_state_dict({})",
            "x[5]", "x.view(3)", "x + 'a'", "x.to('cudaa')", "x.to(1, 2, 3, 4, 5)", "x.cuda(99)", "x.item()",
            "x.backward()", "x.numpy()", "torch.zeros('a', device='cuda')", "torch.cuda.set_device('cpu')",
            "torch.optim.SGD([])", "torch.optim.Optimizer()", "torch.manual_seed('a')",
            "dist.send(x.cpu(), rank)",
            "dist.all_reduce(1)", "dist.new_group([7])", "hangfuzz.vary('a', 'b')", "recurse()",
            "next(iter(torch.utils.data.DataLoader([object()])))", "time.time() - 'a'", "os._exit('a')",
            "torch.utils.data.TensorDataset(x, x[:1])", "torch.nn.parallel.DistributedDataParallel(1)",
        ]
        assert not (blamed := [line for line in users if is_ours(line)]), blamed
        for module, name, broken, line in [
            (digests, "_SAMPLE_BYTES", "a", "digests.fingerprint(x)()"),
            (forwards, "fingerprint", None, "model(x)"),
            (forwards, "point_if_survived", None, "model(x)"),
            (modes, "host", None, "x + x"),
        ]:
            real = getattr(module, name); setattr(module, name, broken)
            assert is_ours(line), name
            setattr(module, name, real)
        if hangfuzz.vary("fault", False):
            forwards.fingerprint = None
            try: model(x)
            except TypeError as error: raise RuntimeError("the step failed") from error
        """)
    ending = cli("fuzz", "--vary", "user", "-n", 1, "--runs", 3, "train.py")
    assert_inconclusive(ending, "hangfuzz itself failed: TypeError", "_variations/forwards.py")
    assert ending.result["inconclusive"][0]["choices"]


def test_os_exit_is_a_success_only_at_the_end(cli):
    body = """
        import hangfuzz
        if hangfuzz.vary("leaves", False):
            os._exit(0)
        dist.barrier()
        os._exit(0)
        """
    ending = run(cli, body, "fuzz", "--vary", "user", "--runs", 3)
    assert (ending.finding["kind"], len(ending.finding["choices"])) == ("mismatch", 1)
    assert ending.lines() == {5, 6}


def test_spawned_ranks_and_their_launcher_may_leave_through_os_exit(cli):
    cli.write(
        "train.py",
        """
        import atexit, os, torch.distributed as dist, torch.multiprocessing as mp
        def work(rank):
            dist.init_process_group("gloo", "tcp://localhost:29500", rank=rank, world_size=2)
            dist.barrier()
            os._exit(0) if rank else atexit.register(os._exit, 0)
        if __name__ == "__main__":
            mp.spawn(work, nprocs=2)
            os._exit(0)
        """,
    )
    cli("run", "--backend", "gloo", "-n", 2, "train.py").assert_ok()


LOCAL_STEPS = """
import hangfuzz
from torch.distributed.algorithms.model_averaging.averagers import PeriodicModelAverager
torch.manual_seed(0)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
{set_up}
for step in range(hangfuzz.vary("steps", 4, 3, 5, shared=True)):
    optimizer.zero_grad(); model(torch.ones(2) + rank).sum().backward(); optimizer.step()
    {average}
"""
BY_HAND = """if step % 2:
        for part in model.parameters(): dist.all_reduce(part.data); part.data /= dist.get_world_size()"""
DILOCO = """if step % 2:
        for kept, part in zip(outer.param_groups[0]["params"], model.parameters()):
            kept.grad = kept - part.data; dist.all_reduce(kept.grad)
        outer.step()
        for kept, part in zip(outer.param_groups[0]["params"], model.parameters()): part.data.copy_(kept)"""
OUTER = "outer = torch.optim.SGD([part.detach().clone() for part in model.parameters()], lr=0.5)"


@pytest.mark.parametrize(
    ("set_up", "average", "verdict"),
    [
        (OUTER, DILOCO, "ok"),
        (f"{OUTER}; outer.param_groups[0]['lr'] += hangfuzz.vary('decays', False)", DILOCO, "divergence"),
        slow("", BY_HAND, "ok"),
        slow("", f"{BY_HAND}\n        model.bias.data += hangfuzz.vary('decays', False)", "divergence"),
        slow(
            "from torch.distributed.optim import PostLocalSGDOptimizer\n"
            "optimizer = PostLocalSGDOptimizer(optimizer, PeriodicModelAverager(period=3))",
            "",
            "ok",
        ),
    ],
    ids=["diloco", "diloco-bug", "by-hand", "by-hand-bug", "post-local"],
)
def test_replicas_may_drift_between_averagings(cli, set_up, average, verdict):
    body = LOCAL_STEPS.format(set_up=set_up, average=average)
    ending = run(cli, body, "fuzz", "-n", 2, "--vary", "user", "--runs", 8)
    assert ending.result["verdict"] == verdict, ending.out + ending.err
    assert all(found["choices"][0]["point"] == "decays" for found in ending.result["findings"])
