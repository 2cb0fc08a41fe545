"""Which of a script's errors are findings, and how they are told apart."""

import pytest


def test_errors_after_a_fault_are_each_shown_and_a_rank_may_leave_through_destroy(cli):
    cli.write(
        "train.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("nccl")
        torch.cuda.set_device(dist.get_rank())
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)).cuda()
        try:
            for step in range(2):
                loss = model(torch.randn(4, 2).cuda()).sum()
                assert loss.isfinite(), "the loss is not finite"
                loss.backward()
                dist.barrier()
        except torch.OutOfMemoryError:
            dist.destroy_process_group()
        """,
    )
    ending = cli("fuzz", "--vary", "oom,nan", "--runs", 3, "train.py")
    ending.assert_ok()
    errors = {error["site"]: error for error in ending.result["handled"]["errors"]}
    assert "OutOfMemoryError" in errors["train.py:7"]["traceback"]
    assert "AssertionError" in errors["train.py:8"]["traceback"]
    assert ending.out.count("| Traceback") == 2


@pytest.mark.long
def test_two_crashes_at_one_line_have_two_keys_and_a_stored_key_accepts_both(cli):
    cli.script("[int, open][len(sys.argv) - 1]('x')")
    first = cli("run", "train.py").finding["key"]
    cli.write("pyproject.toml", f"[tool.hangfuzz]\naccept = ['{first}']")
    assert cli("run", "train.py", "other").finding["key"] != first
    cli("run", "train.py").assert_ok()
    cli.write(
        "pyproject.toml", "[tool.hangfuzz]\naccept = ['crash-f9587453']"
    )  # As the first release gave it.
    cli("run", "train.py").assert_ok()
    cli("run", "train.py", "other").assert_ok()


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("torch.no_such_attribute", "crash"),
        pytest.param("assert len(loader) == 64", "inconclusive", marks=pytest.mark.long),
    ],
)
def test_a_crash_is_put_down_to_short_epochs_only_if_it_goes_away_without_them(cli, line, verdict):
    cli.script(f"loader = torch.utils.data.DataLoader(range(64)); len(loader)\n{line}")
    ending = cli("run", "--short-epochs", 2, "train.py")
    assert ending.result["cut"] and ending.result["verdict"] == verdict, ending.out + ending.err


def test_a_skipped_backward_pass_in_the_last_step_hangs_under_steps_too(cli):
    cli.script("""
        import hangfuzz
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(10**9):
            for micro in range(2):
                model.require_backward_grad_sync = micro == 1
                loss = model(torch.ones(2)).sum()
                if not hangfuzz.vary("skips", False):
                    loss.backward()
            optimizer.step()
        """)
    finding = cli("fuzz", "--steps", 3, "--vary", "user", "--runs", 3, "train.py").finding
    assert finding["kind"] == "hang" and finding["summary"].endswith("left that call out of step 3")
