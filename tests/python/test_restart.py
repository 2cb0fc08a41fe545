"""The job is started again on the checkpoint that it wrote."""

import pytest

JOB = """\
import glob, os, time, torch, torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler
dist.init_process_group("gloo"); rank = dist.get_rank()
def save(value, path): torch.save(value, f'new{{rank}}'); os.replace(f'new{{rank}}', path)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
data = torch.randn(12, 2)
loader = DataLoader(data, batch_size=1, sampler=DistributedSampler(data))
def from_rank_0(value):
    box = [value]
    dist.broadcast_object_list(box)
    return box[0]
done = 0
{resume}
for step, batch in enumerate(loader, 1):
    if step <= done:
        continue
    model(batch).sum().backward()
    optimizer.step()
    if step % 2 == 0:
        {save}
dist.barrier()
"""
SAVE_ON_RANK_0 = "if rank == 0: save(step, 'last.pt')"
LOAD = "if os.path.exists('last.pt'): done = torch.load('last.pt')"
LOAD_ON_RANK_0 = "if rank == 0 and os.path.exists('last.pt'): done = torch.load('last.pt')"
BROADCAST_ALONE = LOAD_ON_RANK_0 + "; done = from_rank_0(done)"
LOAD_OWN = "if os.path.exists(f'{rank}.pt'): done = torch.load(f'{rank}.pt')"
LOAD_LATEST = "done = max((torch.load(path) for path in glob.glob(f'out/{rank}-*')), default=0)"
SAVE_LATEST = "os.makedirs('out', exist_ok=True); save(step, f'out/{rank}-{step}')"
AGREE = "\ndone = from_rank_0(done)"

# The fault, then its fix; each is how to resume and how to save.
FAULTS = {
    "only rank 0 loads the step": [
        (LOAD_ON_RANK_0, SAVE_ON_RANK_0),
        (LOAD_ON_RANK_0 + AGREE, SAVE_ON_RANK_0),
    ],
    "each rank looks for its own state, which rank 0 alone saves": [
        (LOAD_OWN, "if rank == 0: save(step, f'{rank}.pt')"),
        (LOAD_OWN + AGREE, "save(step, f'{rank}.pt')"),
    ],
    "the ranks save different places in the sampler": [
        (LOAD_OWN, "save((step * 2 - rank) // 2, f'{rank}.pt')"),
        (LOAD_OWN + AGREE, "save(step * 2 // 2, f'{rank}.pt')"),
    ],
    "the ranks save at different steps": [
        (LOAD_LATEST, "if rank == 0 or step % 4 == 0: " + SAVE_LATEST),
        (LOAD_LATEST + AGREE, "if rank == 0 or step % 4 == 0: " + SAVE_LATEST),
    ],
    "rank 0 alone sees the checkpoint, and broadcasts it": [
        (BROADCAST_ALONE, SAVE_ON_RANK_0),
        (LOAD, SAVE_ON_RANK_0),
    ],
}


def fuzz(cli, resume, save, *options):
    cli.write("train.py", JOB.format(resume=resume, save=save))
    return cli(
        "fuzz", "--jobs", 1, "--backend", "gloo", "--vary", "restart", "--runs", 6, *options, "train.py"
    )


def restarts(ending):
    points = ending.result["coverage"]["points"]
    return {point["point"]: point["varied"] for point in points if point["kind"] == "restart"}


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=[pytest.mark.long] * bool(at)) for at, name in enumerate(FAULTS)]
)
def test_a_fault_in_resuming_is_found_and_its_fix_is_clean(cli, fault):
    faulty, fixed = FAULTS[fault]
    ending = fuzz(cli, *faulty)
    assert [choice["kind"] for choice in ending.finding["choices"]] == ["restart"]
    assert (11 if "broadcasts" in fault else 18) in ending.lines()

    ending = fuzz(cli, *fixed)
    ending.assert_ok()
    assert restarts(ending)["job.killed"] > 0


@pytest.mark.long
def test_a_restart_is_replayed_and_leaves_no_file(cli):
    finding = fuzz(cli, LOAD_ON_RANK_0, SAVE_ON_RANK_0).finding
    assert cli("replay", finding["case"]).finding["cause"] == finding["cause"]
    assert not (cli.folder / "last.pt").exists()


@pytest.mark.long
def test_a_resume_that_raises_is_a_crash_at_its_line(cli):
    ending = fuzz(cli, LOAD + "['step']", SAVE_ON_RANK_0.replace("step", "{'steps': step}"))
    assert (ending.finding["kind"], ending.lines()) == ("crash", {14})


@pytest.mark.long
def test_the_last_step_of_a_run_that_is_cut_may_be_the_one_that_saves(cli):
    assert fuzz(cli, BROADCAST_ALONE, SAVE_ON_RANK_0, "--steps", 2).finding["choices"]


@pytest.mark.long
def test_a_job_that_never_looks_for_its_files_is_not_started_again(cli):
    ending = fuzz(cli, "", SAVE_ON_RANK_0)
    ending.assert_ok()
    assert not restarts(ending)


@pytest.mark.parametrize(
    "resume",
    [
        LOAD + "; assert done == 0, 'it already exists'",
        pytest.param(LOAD + "; model.load_state_dict({})", marks=pytest.mark.long),
        pytest.param(
            "if os.path.exists('last.pt'): assert os.path.exists('other.pt')", marks=pytest.mark.long
        ),
    ],
)
def test_a_resume_that_fails_a_check_is_a_crash_whatever_it_says(cli, resume):
    ending = fuzz(cli, resume, SAVE_ON_RANK_0, "--steps", 3)
    assert (ending.finding["kind"], ending.lines()) == ("crash", {14})


@pytest.mark.long
def test_a_finished_job_may_say_that_nothing_is_left_to_do_but_not_crash(cli):
    fuzz(
        cli, LOAD + "; assert done < 6, 'finished'", "if step == 6 and rank == 0: save(6, 'last.pt')"
    ).assert_ok()
    assert (
        fuzz(cli, LOAD + "; 1 / (6 - done)", "if step == 6 and rank == 0: save(6, 'last.pt')").finding["kind"]
        == "crash"
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "resume",
    [
        "if os.path.exists('last.pt'): raise RuntimeError('nein')",
        "if rank == 0: os.mkdir('out'); os.path.exists('last.pt')",
        "if rank == 0 and os.path.exists('last.pt'): raise SystemExit('choose another folder')",
    ],
)
def test_a_job_may_refuse_to_start_again(cli, resume):
    ending = fuzz(cli, resume, SAVE_ON_RANK_0)
    ending.assert_ok()
    assert "line 14" in ending.result["handled"]["errors"][0]["traceback"]
    assert restarts(ending)["job.killed"] > 0
