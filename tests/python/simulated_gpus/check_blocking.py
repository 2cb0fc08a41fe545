"""The host blocks where a real one does, and runs ahead of missing values everywhere else."""

import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from hangfuzz import _cuda

GPU = torch.device("cuda:1")

READS = [
    lambda t: t[0].item(),
    lambda t: t.tolist(),
    lambda t: t.cpu().tolist(),
    lambda t: torch.empty(3).copy_(t).tolist(),
    lambda t: bool(t.sum() > 0),
    lambda t: f"{t.sum():.1f}",
    repr,
    lambda t: t.nonzero().shape,
    lambda t: t[t > 0].shape,
    lambda t: torch.where(t > 0)[0].shape,
    lambda t: torch.tensor([t[0], t[1]]).tolist(),
    lambda t: torch.arange(9)[: t[2].long()].tolist(),
    lambda t: torch.save(t, io.BytesIO()),
]


@pytest.mark.parametrize("read", READS)
def test_a_read_blocks_and_gets_the_late_value(read, host):
    expected = read(torch.arange(3.0, device=GPU) * 2)
    tensor = host.withhold(torch.arange(3.0, device=GPU)) * 2
    host.log.clear()
    assert read(tensor) == expected
    assert host.log[0] == ("stream", 1, 0)


@pytest.mark.parametrize(
    ("action", "blocks"),
    [
        (lambda: torch.ones(1).to(GPU), True),
        (lambda: torch.tensor([1], device=GPU), True),
        (lambda: torch.ones(1).to(GPU, non_blocking=True), False),
        (lambda: torch.ones(2, device=GPU).cumsum(0)[1:].cuda(0), False),
        (lambda: torch.ones(1).item(), False),
    ],
)
def test_which_copies_block(action, blocks, host):
    action()
    assert host.log == [("stream", 1, 0)] * blocks


def test_streams_and_events(host):
    side = torch.cuda.Stream(GPU)
    side.wait_stream(torch.cuda.current_stream(GPU))
    with torch.cuda.stream(side):
        torch.ones(1, device="cuda").item()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
    assert torch.cuda.current_stream(GPU) == torch.cuda.default_stream(GPU)
    event.synchronize()
    torch.accelerator.synchronize()
    number = side.stream_id
    assert host.log == [
        ("wait", number, (1, 0)),
        ("stream", 1, number),
        ("event", (1, number)),
        ("device", 0),
    ]


def test_whole_steps_run_ahead_and_end_with_the_same_values(host):
    def train(withhold):
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Embedding(5, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.ReLU(True), nn.Linear(4, 3)
        ).to(GPU)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
        host.log.clear()
        for _ in range(2):
            tokens = withhold(torch.randint(5, (8,), device=GPU))
            optimizer.zero_grad()
            F.cross_entropy(model(tokens), F.one_hot(tokens % 3, 3).float()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        assert host.log == []
        return model.state_dict()

    expected = train(lambda tensor: tensor)
    late = train(host.withhold)
    assert _cuda.is_pending(late["4.weight"])
    host.complete()
    assert not _cuda.is_pending(late["4.weight"])
    torch.testing.assert_close(late, expected, rtol=0, atol=0)


def test_a_value_can_go_missing_in_the_middle_of_backward(host):
    weight = torch.ones(3, device=GPU, requires_grad=True)
    hidden = weight * 2
    hidden.register_hook(lambda gradient: host.withhold(gradient * 5))
    hidden.sum().backward()
    assert _cuda.is_pending(weight.grad)
    assert weight.grad.tolist() == [10, 10, 10]


def test_an_input_may_be_overwritten_or_freed_before_the_replay(host):
    late = host.withhold(torch.ones(2, device=GPU))
    factor = torch.full((2,), 3.0, device=GPU)
    product = late * factor
    factor.zero_()
    late.untyped_storage().resize_(0)
    assert (product.tolist(), factor.tolist()) == ([3, 3], [0, 0])


def test_a_later_collective_gets_its_payload_as_of_its_call(host):
    tensor, sent = host.withhold(torch.ones(2, device=GPU)), []
    _cuda.when_ready([tensor.add_(1)], lambda ready: sent.extend(ready[0].tolist()))
    tensor.add_(1)
    assert sent == []
    host.complete()
    assert (sent, tensor.tolist()) == ([2, 2], [3, 3])


def test_only_the_arrival_that_is_needed_is_awaited(host):
    needed, other = (host.withhold(torch.ones(1, device=GPU)) for _ in range(2))
    on_host = needed.to("cpu", non_blocking=True)
    assert on_host.numpy()[0] == 1
    assert host.log == [("arrival",)]
    assert _cuda.is_pending(other)
