"""Waits outside torch.distributed: between threads, on file locks, and through multiprocessing."""

import pytest


def test_a_saver_with_its_own_group_is_ok_however_it_is_waited_for(cli):
    cli.script(
        """
        import queue, threading
        side, jobs, done = dist.new_group(backend="gloo"), queue.Queue(1), threading.Event()
        def save():
            while True:
                last = jobs.get(); dist.barrier(side); last and done.set(); jobs.task_done()
        threading.Thread(target=save, daemon=True).start()
        for step in range(4):
            dist.all_reduce(torch.ones(1)); jobs.put(False)
        jobs.join()
        jobs.put(True)
        while not done.wait(0.5): pass
        """
    )
    cli("fuzz", "--runs", 6, "--patience", 20, "train.py").assert_ok()


def test_two_threads_on_one_group_race(cli):
    cli.script(
        "import threading\nthreading.Thread(target=dist.barrier).start()\ndist.all_reduce(torch.ones(1))"
    )
    ending = cli("run", "train.py")
    assert "races with a background thread's" in ending.finding["summary"] and ending.lines() == {5}


def test_two_background_threads_on_one_group_race(cli):
    cli.script(
        """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(dist.all_reduce, [torch.ones(1), torch.zeros(1)]))
        """
    )
    assert "races with a background thread's" in cli("run", "train.py").finding["summary"]


def test_a_thread_that_starts_later_and_is_slow_to_call_still_races(cli):
    cli.script(
        """
        import threading
        def late():
            for _ in range(500_000): pass
            dist.barrier()
        side = dist.new_group(backend="gloo")
        first, second = threading.Thread(target=dist.barrier), threading.Thread(target=late)
        first.start(); dist.barrier(side)
        second.start(); first.join(); second.join()
        """
    )
    assert "races with a background thread's" in cli("run", "train.py").finding["summary"]


def test_a_futures_callback_can_end_a_wait(cli):
    cli.script(
        """
        import threading
        done = threading.Event()
        futures = [dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2)]
        futures[1].then(lambda _: done.set())
        done.wait()
        """
    )
    cli("run", "--patience", 20, "train.py").assert_ok()


def test_a_wait_for_a_thread_that_has_died_is_a_hang_at_once(cli):
    cli.script(
        """
        import queue, threading
        batches = queue.Queue()
        threading.Thread(target=lambda: time.sleep(0.05) or batches.put(1 / (1 - rank))).start()
        batches.get()
        dist.barrier()
        """
    )
    finding = cli("run", "--patience", 20, "train.py").finding
    assert (finding["kind"], finding["cause"][0]["site"], finding["cause"][0]["ranks"]) == (
        "hang",
        "train.py:6",
        "1",
    )


def test_a_file_lock_is_waited_for_and_a_call_under_it_is_found(cli):
    locked = "import fcntl\nwith open('lock', 'w') as lock:\n"
    locked += "    fcntl.flock(lock, fcntl.LOCK_EX); {}\ndist.barrier()"
    cli.script(locked.format("time.sleep(5)"))
    cli("run", "--patience", 20, "train.py").assert_ok()
    cli.script(locked.format("dist.barrier()"))
    assert cli("run", "--patience", 20, "train.py").lines() == {5}


SPAWNS = """
import torch, torch.multiprocessing as mp
def work(rank, messages, ready):
    torch.distributed.init_process_group("gloo", "tcp://localhost:1", rank=rank, world_size=2)
    for sender in (0, 1):
        messages[sender].put(sender) if rank == sender else messages[sender].get()
    {}
    ready.wait()
mp.spawn(work, ([mp.Queue(), mp.SimpleQueue()], mp.Event()), nprocs=2)
"""


@pytest.mark.long
def test_spawned_ranks_wait_for_each_other_through_multiprocessing(cli):
    cli.write("train.py", SPAWNS.format("rank and ready.set()"))
    cli("run", "-n", 2, "--patience", 20, "train.py").assert_ok()
    cli.write("train.py", SPAWNS.format("pass"))
    ending = cli("run", "-n", 2, "--patience", 20, "train.py")
    assert ending.finding["kind"] == "hang" and ending.lines() == {7}
