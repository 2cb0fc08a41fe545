"""`hangfuzz real` on scripts: its recorders, and --share-gpus."""

import pytest

from hangfuzz._launch.real.recorders import abandoned_in

# Gloo moves the data, and torch's own hook records it in a ring of that name.
RENAMED = """
    import sys, time, torch, torch.distributed as dist
    from torch._C._distributed_c10d import Backend, ProcessGroupGloo

    class Renamed(Backend):
        def __init__(self, store, rank, size, timeout):
            super().__init__(rank, size)
            self.gloo = ProcessGroupGloo(store, rank, size, timeout)
            self.chosen = Backend.Options("other", timeout=timeout)
            kept.append(self)

        options = property(lambda self: self.chosen)

        def getBackendName(self):
            return "other"

        def allreduce(self, tensors, options):
            if not tensors[0].is_contiguous():
                raise ValueError("not contiguous")
            return self.gloo.allreduce(tensors, options)

    kept = []
    dist.Backend.register_backend("renamed", Renamed, devices=["cpu"])
    dist.init_process_group("renamed")
    """


@pytest.fixture
def renamed(cli):
    if not hasattr(pytest.importorskip("torch.distributed").distributed_c10d, "FlightRecorderHook"):
        pytest.skip("this torch has one ring for Gloo and one for NCCL")

    def run(rest):
        cli.write("train.py", RENAMED + rest)
        return cli("real", "--backend", "gloo", "--timeout", 6, "train.py")

    return run


def test_a_call_in_another_back_ends_ring_is_watched(renamed):
    ending = renamed("""
    dist.all_reduce(torch.ones(1))
    if dist.get_rank() == 0:
        dist.all_reduce(torch.ones(1), async_op=True).wait()
    time.sleep(20)
    """)
    assert [(side["ranks"], side["op"]) for side in ending.finding["cause"]] == [
        ("0", "all_reduce"),
        ("1", "absent"),
    ]


def test_a_call_that_raised_is_neither_a_wait_nor_a_mismatch(renamed):
    renamed("""
    if dist.get_rank() == 0:
        try:
            dist.all_reduce(torch.ones(3, 2).t())
        except ValueError:
            pass
    dist.all_reduce(torch.ones(1))
    time.sleep(8)
    """).assert_ok()


def test_only_the_last_entry_of_a_classic_batch_is_waited_for():
    def entry(name, p2p, retired=False):
        numbers = {"collective_seq_id": 0, "p2p_seq_id": p2p, "is_p2p": p2p > 0}
        return {"process_group": ("0", ""), "profiling_name": f"nccl:{name}", "retired": retired, **numbers}

    entries = [entry("send 0->1", 1), entry("coalesced", 1), entry("recv 0<-1", 2), entry("barrier", 0, True)]
    assert abandoned_in(entries) == entries[:1]


def test_ranks_that_share_gpus_are_shown_several_machines(cli):
    cli.write("site/sitecustomize.py", "import torch; torch.cuda.device_count = lambda: 2")
    cli.environment["PYTHONPATH"] = str(cli.folder / "site")
    cli.write(
        "train.py",
        """
        import os
        names = "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "NCCL_HOSTID"
        open("place" + os.environ["RANK"], "w").write(" ".join(map(os.environ.get, names)))
        """,
    )
    ending = cli("real", "-n", 3, "--share-gpus", "train.py")
    ending.assert_ok()
    places = [(cli.folder / f"place{rank}").read_text() for rank in range(3)]
    assert places == ["0 2 0 hangfuzz-rank-0", "1 2 0 hangfuzz-rank-1", "0 1 1 hangfuzz-rank-2"]
    assert "ranks shared GPUs" in " ".join(ending.result["notes"])
