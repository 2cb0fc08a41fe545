"""Processes that a job starts with multiprocessing."""

import sys

import pytest

SCRIPT = """
    import multiprocessing, os, torch, torch.distributed as dist
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))  # A fresh Python would repeat this, without a GPU.

    if __name__ == "__main__":
        {before}
        dist.init_process_group("nccl")
        for batch in torch.utils.data.DataLoader(range(4), 2, num_workers=1, {options}):
            dist.all_reduce(batch.cuda())
    """


@pytest.mark.parametrize(
    ("before", "options", "noted"),
    [
        ("", "", False),  # That is forkserver on Python 3.14.
        ("multiprocessing.set_start_method('forkserver')", "", True),
        ("", "multiprocessing_context='spawn'", True),
    ],
)
def test_loader_workers_stay_in_the_simulation(cli, before, options, noted):
    cli.write("train.py", SCRIPT.format(before=before, options=options))
    ending = cli("run", "train.py")
    ending.assert_ok()
    assert ("workers were forked" in ending.out + ending.err) == noted


def test_a_script_starts_its_ranks_on_a_python_without_memfd_create(cli):
    cli.write("site/sitecustomize.py", "import os; vars(os).pop('memfd_create', None)")
    cli.environment |= {"PYTHONPATH": str(cli.folder / "site"), "HANGFUZZ_PYTHON": sys.executable}
    cli.write(
        "train.py",
        """
        import torch.distributed as dist, torch.multiprocessing as mp
        def main(rank):
            dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
            dist.barrier()
        mp.spawn(main, nprocs=2)
        """,
    )
    cli("run", "train.py").assert_ok()


def test_workers_that_would_be_spawned_share_no_offset_in_an_open_file(cli):
    cli.write("data.txt", "abcdef")
    cli.script("""
        data = open("data.txt", "rb", buffering=0)
        data.read(1)
        class Letters:
            def __len__(self): return 2
            def __getitem__(self, index): return data.read(1)
        loader = torch.utils.data.DataLoader(Letters(), None, num_workers=2, multiprocessing_context="spawn")
        assert [*loader, data.read(1)] == [b"b"] * 3
        dist.barrier()
    """)
    cli("run", "train.py").assert_ok()
