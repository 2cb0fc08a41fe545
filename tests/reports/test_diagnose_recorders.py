"""`hangfuzz diagnose` where PyTorch's numbers and marks are not what they seem. No GPU made these dumps."""

import nccl_dumps as nccl
import pytest

CERTAIN = "control flow is not the cause"


def hooked(world_size, steps=2, **options):
    return nccl.job(world_size, steps, recorder="nccl2", **options)


def skip_number(rank):
    rank.counters["0"]["collective"] += 1


@pytest.fixture
def diagnose(cli, tmp_path):
    def run(ranks, **options):
        nccl.write(ranks, tmp_path / "dumps", **options)
        return cli("diagnose", "dumps")

    return run


def test_a_cycle_through_two_recorders_of_each_rank(diagnose, tmp_path):
    world, lazy = hooked(2), nccl.job(2, 0, recorder="nccl-lazy", start_ns=nccl.START_NS + 10**8)
    for rank in lazy:
        rank.join("1", [0, 1])
    lazy[0].transfer("recv 0<-1", group="1", state="scheduled")
    world[1].call("all_reduce", state="scheduled")
    nccl.write(lazy[:1], tmp_path / "dumps/lazy")
    outcome = diagnose(world)
    assert outcome.cause == [("0", "recv"), ("1", "all_reduce")]
    assert "a back end of which there is no dump from rank 1" in outcome.notes


@pytest.mark.parametrize("ring", [2000, 4])
def test_a_call_that_raised_takes_no_place_in_the_order(diagnose, ring):
    ranks = hooked(2, steps=5)
    ranks[0].call("all_reduce", state="scheduled", line=30)
    for rank in ranks:
        rank.call("all_reduce")
        rank.call("barrier", None)
    outcome = diagnose(ranks, ring=ring)
    assert outcome.status == 3
    assert "rank 0's all_reduce #6 at train.py:30" in outcome.notes
    ranks[1].call("broadcast", state="scheduled")
    assert diagnose(ranks, ring=ring).cause == [("1", "broadcast"), ("0", "absent")]


def test_a_call_that_was_marked_late_has_not_raised(diagnose):
    ranks = hooked(2)
    for state in ("scheduled", "completed", "scheduled"):
        ranks[0].call("all_reduce", state=state)
        ranks[1].call("all_reduce")
    outcome = diagnose(ranks)
    assert (outcome.status, "raised" in outcome.notes, "marks calls late" in outcome.notes) == (
        0,
        False,
        True,
    )


def test_gloo_calls_that_differ_have_not_both_raised(diagnose):
    ranks = nccl.job(2, recorder="gloo")
    for rank, op in zip(ranks, ["all_reduce", "broadcast"], strict=True):
        rank.call(op, state="scheduled")
        rank.call("barrier", None)
    assert diagnose(ranks).cause == [("0", "all_reduce"), ("1", "broadcast")]


def test_a_send_that_raised_does_not_shift_the_later_ones(diagnose):
    ranks = hooked(2)
    ranks[0].transfer("send 0->1", state="scheduled", input_sizes=[[5]])
    ranks[0].transfer("send 0->1")
    ranks[1].transfer("recv 1<-0")
    assert diagnose(ranks).status == 0


def test_a_recv_whose_tensor_was_not_recorded(diagnose):
    ranks = hooked(2)
    ranks[0].transfer("send 0->1")
    ranks[1].transfer("recv 1<-0", input_sizes=[], input_dtypes=[], output_sizes=[], output_dtypes=[])
    assert diagnose(ranks).status == 0


def test_the_halves_of_a_mixed_group_are_paired_apart(diagnose):
    ranks = hooked(2)
    skip_number(ranks[0])  # Its Gloo call comes first, and rank 1's second.
    for rank in ranks:
        rank.call("all_gather")
    skip_number(ranks[1])
    for rank in ranks:
        rank.call("all_reduce")
    assert diagnose(ranks).status == 0
    ranks[0].call("all_reduce", state="scheduled")
    skip_number(ranks[1])
    ranks[1].call("broadcast", state="scheduled")
    assert diagnose(ranks).finding["kind"] == "mismatch"


@pytest.mark.parametrize(("ring", "status"), [(2000, 0), (6, 3)])
def test_batches_take_a_collectives_number_in_torch_2_4(diagnose, ring, status):
    ranks = nccl.job(3, steps=9)
    for rank, op in ((0, "send 0->1"), (1, "recv 1<-0"), (1, "send 1->2"), (2, "recv 2<-1")):
        skip_number(ranks[rank])
        ranks[rank].record(op, 16, group="0", state="scheduled")
        ranks[rank].record("coalesced", None, group="0")
    for rank in ranks:
        rank.call("all_reduce")
        rank.call("broadcast")
    assert diagnose(ranks, ring=ring).status == status
    for rank in ranks[:2]:
        rank.call("all_reduce", state="scheduled")
    assert diagnose(ranks, ring=ring).cause == [("0-1", "all_reduce"), ("2", "absent")]


@pytest.mark.parametrize(
    ("batched", "form", "says"),
    [(True, "pickle", "cannot tell"), (False, "json", "one batch"), (False, "pickle", "each other")],
)
def test_only_the_stack_tells_a_batch_from_a_ring_of_single_calls(diagnose, batched, form, says):
    ranks = hooked(3)
    for rank in ranks:
        own = rank.rank
        for op in (f"recv {own}<-{(own - 1) % 3}", f"send {own}->{(own + 1) % 3}"):
            rank.transfer(op, state="scheduled", via="batch_isend_irecv" if batched else "wrapper")
    text = diagnose(ranks, form=form).text
    assert says in text
    assert ("each other" in text) == (says == "each other")
    assert CERTAIN not in text


def test_a_split_that_is_never_marked(diagnose):
    ranks = hooked(2)
    for rank in ranks:
        rank.call("split", None, state="scheduled")
    assert diagnose(ranks).status == 3
    ranks[0].call("all_reduce", state="scheduled")
    assert diagnose(ranks).cause == [("0", "all_reduce"), ("1", "absent")]


@pytest.mark.parametrize(
    ("size", "dtype", "says"),
    [(16, "Float8_e4m3fn", ""), (32, "Float8_e4m3fn", "32"), (16, "ComplexFloat", "passes ComplexFloat")],
)
def test_dtypes_that_have_no_name_here_are_still_compared(diagnose, size, dtype, says):
    ranks = nccl.job(2)
    ranks[0].call("_all_gather_base", 16, input_dtypes=["Float8_e4m3fn"])
    ranks[1].call("_all_gather_base", size, input_dtypes=[dtype])
    outcome = diagnose(ranks)
    assert says in outcome.finding["summary"] if says else outcome.status == 0
    assert "shown as u8" in outcome.notes


@pytest.mark.parametrize(
    ("recorder", "op", "doubt"),
    [("nccl", "all_to_all", "sizes"), ("nccl", "broadcast", "root"), ("nccl2", "all_reduce", "raised")],
)
def test_control_flow_is_not_cleared_by_what_was_not_recorded(diagnose, recorder, op, doubt):
    ranks = nccl.job(2, recorder=recorder)
    for rank in ranks:
        rank.call(op, state="scheduled")
    finding = diagnose(ranks).finding
    assert CERTAIN not in finding["summary"]
    assert doubt in " ".join(finding["notes"])
