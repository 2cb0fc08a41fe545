"""CUDA graphs: a capture runs nothing, and a replay runs what was captured on the same memory."""

import pytest
import torch
from torch import nn


def captured(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def test_only_a_replay_changes_tensors():
    count, on_host = torch.zeros(2, device="cuda"), torch.zeros(())

    def body():
        assert torch.cuda.is_current_stream_capturing()
        on_host.add_(3)
        return count.add_(1) * on_host

    graph, result = captured(body)
    assert (count.tolist(), on_host.item()) == ([0, 0], 3)
    on_host.zero_()
    graph.replay(), graph.replay()
    assert (result.tolist(), result.is_cuda, on_host.item()) == ([6, 6], True, 0)


def test_a_graphed_training_step_equals_an_eager_one():
    def trained(graphed):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 4)).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.1, capturable=True)
        tokens = torch.arange(4, device="cuda")

        def step():
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(tokens), tokens).backward()
            optimizer.step()

        step()
        run = captured(step)[0].replay if graphed else step
        for batch in ([1, 1, 2, 3], [0, 2, 2, 1]):
            tokens.copy_(torch.tensor(batch))
            run()
        return model.state_dict()

    torch.testing.assert_close(trained(True), trained(False))


def test_graphed_callables_give_gradients():
    layer, batch = nn.Linear(2, 1).cuda(), torch.tensor([[2.0, 3.0]], device="cuda")
    torch.cuda.make_graphed_callables(layer, (torch.zeros_like(batch),))(batch).sum().backward()
    assert layer.weight.grad.tolist() == [[2, 3]]


def test_memory_that_is_freed_in_the_capture_stays_the_graphs():
    source, buffer = torch.ones(4, device="cuda"), torch.empty(4, device="cuda")

    def body():
        total = buffer.copy_(source).sum()
        buffer.untyped_storage().resize_(0)
        return total

    graph, total = captured(body)
    graph.replay()
    assert (total.item(), buffer.untyped_storage().nbytes()) == (4, 0)


def test_a_conjugate_view_stays_one():
    source = torch.tensor([1j], device="cuda")
    graph, result = captured(lambda: source.conj() * 2)
    graph.replay()
    assert result.tolist() == [-2j]


def test_each_replay_draws_anew():
    graph, noise = captured(lambda: torch.rand(4, device="cuda"))
    draws = [graph.replay() or noise.tolist() for _ in range(2)]
    assert draws[0] != draws[1]


def test_a_replay_runs_ahead_of_a_collective(host):
    source = torch.ones(2, device="cuda")
    graph, result = captured(lambda: source * 2)
    host.withhold(source.add_(1))
    host.log.clear()
    graph.replay()
    assert host.log == []
    assert result.tolist() == [4, 4]


def test_waits_between_streams_are_made_in_the_replay(host):
    side = torch.cuda.Stream()
    graph, _ = captured(lambda: side.wait_stream(torch.cuda.current_stream()))
    assert host.log == [("device", 0)]
    graph.replay()
    assert host.log[1:] == [("wait", side.stream_id, (0, 0))]


def test_the_host_cannot_read_in_a_capture():
    with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
        captured(torch.ones(1, device="cuda").item)
    assert not torch.cuda.is_current_stream_capturing()
