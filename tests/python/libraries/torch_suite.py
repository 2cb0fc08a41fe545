"""torch_suite.py BACKEND [FIRST [LAST]]: runs the distributed tests that ship with torch, as one job.

Torch's own harness starts processes for each test. Here the ranks exist already and make a fresh group
for each. The first failure ends the job, and the last "start" line names it.
"""

import os
import sys
import unittest
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND, *BOUNDS = sys.argv[1:]
os.environ.update(BACKEND=BACKEND, TEMP_DIR=os.path.abspath("suite"))
for folder in ("barrier", "test_dir", "init_dir"):
    os.makedirs(f"suite/{folder}", exist_ok=True)

from torch.testing._internal import common_distributed, common_utils  # noqa: E402
from torch.testing._internal.distributed import distributed_test  # noqa: E402

# These lists switch on checks of the real back ends' profiler events, ahead of the checks of values.
for listed in ("PROFILING", "CUDA_PROFILING", "SEND_RECV_PROFILING"):
    setattr(distributed_test, f"{listed}_SUPPORTED_BACKENDS", [])

RANK = int(os.environ["RANK"])
SKIP_CODES = {skip.exit_code for skip in common_distributed.TEST_SKIPS.values()}


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    pass


def say(*words):
    if RANK == 0:
        print("\n@", *words, flush=True)


def run(name):
    test = getattr(Suite, name)
    if getattr(test, "__unittest_skip__", False) or hasattr(test, "_skipped_reason"):
        return "skipped"
    case = Suite()
    case._testMethodName, case.rank, case.file_name = name, RANK, os.path.abspath(f"suite/{name}")
    os.environ["INIT_METHOD"] = distributed_test.INIT_METHOD = f"file://{case.file_name}.again"
    seconds = distributed_test.CUSTOM_PG_TIMEOUT.get(name, distributed_test.default_pg_timeout)
    size = int(case.world_size)
    dist.init_process_group(BACKEND, case.init_method, timedelta(seconds=seconds), size, RANK)
    case._barrier()
    common_utils.set_rng_seed()
    outcome = "passed"
    try:
        test(case)
    except unittest.SkipTest:
        outcome = "skipped"
    except SystemExit as leaving:
        if leaving.code not in SKIP_CODES:
            raise
        outcome = "skipped"
    case._barrier(wait_for=size)
    if dist.is_initialized():
        dist.destroy_process_group()
    return outcome


if __name__ == "__main__":
    common_utils.instantiate_parametrized_tests(Suite)
    names = unittest.defaultTestLoader.getTestCaseNames(Suite)
    environment = dict(os.environ)
    for index in range(len(names))[slice(*map(int, BOUNDS), *[None] * (2 - len(BOUNDS)))]:
        say("start", index, names[index])
        say(run(names[index]), index, names[index])
        os.environ.clear()
        os.environ.update(environment)
        dist.set_debug_level_from_env()
        if torch.cuda.is_available():
            torch.cuda.set_device(0)
    say("end", len(names), "all")
