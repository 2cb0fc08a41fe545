"""Autograd, optimizers, mixed precision and random numbers on a simulated GPU."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules._functions import SyncBatchNorm
from torch.utils.checkpoint import checkpoint

GPU = torch.device("cuda:1")


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 2))


def test_backward_sees_the_device():
    seen = []

    class Probe(torch.autograd.Function):
        @staticmethod
        def forward(ctx, tensor):
            return tensor * 2, tensor * 3

        @staticmethod
        def backward(ctx, used, unused):
            seen.extend([used.device, unused.device, torch.ones(1, device="cuda").device])
            return used + unused

    model = network().to(GPU)
    model[3].register_full_backward_hook(lambda _, inputs, __: seen.append(inputs[0].device))
    model[0].weight.register_hook(lambda gradient: seen.append(gradient.device))
    on_host = torch.ones(3, 4, requires_grad=True)
    Probe.apply(model(on_host.to(GPU)))[0][1:].sum().cpu().backward()
    assert seen[:2] + seen[3:] == [GPU] * 4
    assert on_host.grad.device.type == "cpu"
    Probe.apply(model(on_host.to(GPU)))[0].sum().backward()
    assert seen[5:] == [GPU] * 5
    (gradient,) = torch.autograd.grad(model(on_host.to(GPU)).sum(), model[0].bias)
    assert gradient.device == GPU


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}, {"capturable": True}])
def test_training_gives_the_hosts_values(options):
    def train(device, options):
        model = network().to(device)
        optimizer = torch.optim.AdamW(model.parameters(), **options)
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(5, 4).to(device)).square().mean().backward()
            assert nn.utils.clip_grad_norm_(model.parameters(), 0.1).device.type == device.type
            optimizer.step()
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        return model[0].weight.cpu()

    torch.testing.assert_close(train(GPU, options), train(torch.device("cpu"), {}))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_large_half_product_is_the_rounded_float32_one(dtype):
    left, right = (torch.randn(256, 256, device=GPU).to(dtype).requires_grad_() for _ in range(2))
    product = left @ right
    assert product.is_cuda and torch.equal(product, (left.float() @ right.float()).to(dtype))
    product.backward(right)
    assert torch.equal(left.grad, (right.float() @ right.float().T).to(dtype))
    assert (left.abs() * 100).mm(right.abs() * 100).isinf().all() == (dtype == torch.float16)
    with pytest.raises(RuntimeError, match="same dtype"):
        left @ right.float()
    with pytest.raises(RuntimeError, match="expected scalar type"):
        left[None].bmm(right[None].float())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_follows_cudas_rules(dtype):
    batch, linear = torch.ones(2, 4, device=GPU), nn.Linear(4, 4).to(GPU)
    with torch.autocast("cuda", dtype=dtype):
        low = linear(batch)
        assert low.dtype == low.relu().dtype == dtype
        assert {low.softmax(1).dtype, low.sum().dtype, (low**2).dtype} == {torch.float32}
        assert torch.dot(low[0], batch[0]).dtype == torch.float32
        assert (batch.cpu() @ batch.cpu().T).dtype == torch.float32
        assert nn.LSTM(4, 4).to(GPU)(low)[0].dtype == torch.float16
        with torch.autocast("cuda", enabled=False):
            assert linear(batch).dtype == torch.float32
    with torch.autocast("cpu"):
        assert linear(batch).dtype == torch.float32


@pytest.mark.parametrize("fused", [False, True])
def test_grad_scaler_skips_an_overflow(fused, host):
    model = network().to(GPU)
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler(init_scale=4.0)
    for factor, moves in ((1e30, False), (1.0, True)):
        before = model[0].weight.clone()
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = model(torch.ones(2, 4, device=GPU)).sum() * factor
        scaler.scale(loss).backward()
        host.log.clear()
        scaler.step(optimizer)
        assert bool(host.log) != fused
        scaler.update()
        assert torch.equal(before, model[0].weight) != moves
    assert scaler.get_scale() == 2


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_dropout(reentrant):
    model = network().append(nn.Dropout()).to(GPU)

    def gradient(run):
        torch.manual_seed(1)
        batch = torch.ones(6, 4, device=GPU, requires_grad=True)
        with torch.autocast("cuda", dtype=torch.bfloat16):
            run(batch).sum().backward()
        return batch.grad

    assert torch.equal(gradient(model), gradient(lambda x: checkpoint(model, x, use_reentrant=reentrant)))


def test_saved_tensors_can_be_offloaded():
    model = network().to(GPU)
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        loss = model(torch.ones(2, 4, device=GPU)).sum()
    loss.backward()
    assert model[0].weight.grad.device == GPU


def test_a_gpu_has_its_own_random_stream():
    torch.manual_seed(3)
    host_state, gpu_state = torch.get_rng_state(), torch.cuda.get_rng_state(GPU)
    first = F.dropout(torch.ones(64, device=GPU))
    assert not torch.equal(first, F.dropout(torch.ones(64, device=GPU)))
    assert torch.equal(host_state, torch.get_rng_state())
    torch.cuda.set_rng_state(gpu_state, GPU)
    assert torch.equal(first, F.dropout(torch.ones(64, device=GPU)))


def test_explicit_generators():
    generator = torch.Generator(device=GPU).manual_seed(5)
    twin = pickle.loads(pickle.dumps(generator))
    assert isinstance(generator, torch.Generator)
    assert isinstance(torch.default_generator, torch.Generator)
    assert generator.device == GPU
    draws = [torch.randn(4, device=GPU, generator=g).tolist() for g in (generator, twin, twin)]
    assert draws[0] == draws[1] != draws[2]


def test_compile_and_script_keep_the_device():
    model = network().to(GPU)
    compiled = torch.compile(model, mode="max-autotune", fullgraph=True)
    batch = torch.ones(2, 4, device=GPU)
    assert torch.equal(compiled(batch), model(batch))
    assert "_orig_mod.0.weight" in compiled.state_dict()
    assert torch.compile(fullgraph=True)(torch.compiler.is_compiling)() is False
    scripted = torch.jit.CompilationUnit("def double(x):\n  return x * 2\n").double
    assert scripted(batch).device == GPU


def test_data_parallel():
    model, batch = network().cuda(), torch.randn(4, 4)
    torch.testing.assert_close(nn.DataParallel(model)(batch), model(batch.cuda()))


def test_sync_batch_norm_kernels_equal_batch_norm():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        results = []
        for synced in (False, True):
            torch.manual_seed(0)
            batch, weight, bias = (torch.randn(s, device=GPU, requires_grad=True) for s in ((4, 3, 5), 3, 3))
            mean, variance = torch.zeros(3, device=GPU), torch.ones(3, device=GPU)
            if synced:
                group = torch.distributed.group.WORLD
                out = SyncBatchNorm.apply(batch, weight, bias, mean, variance, 1e-5, 0.1, group, 1)
            else:
                out = F.batch_norm(batch, mean, variance, weight, bias, training=True)
            out.backward(torch.randn_like(out))
            results.append([out, mean, variance, batch.grad, weight.grad, bias.grad])
        torch.testing.assert_close(*results)
    finally:
        torch.distributed.destroy_process_group()


def test_attention_runs_whichever_kernel_is_asked_for():
    heads = torch.randn(1, 2, 4, 8, device=GPU)
    expected = F.scaled_dot_product_attention(heads, heads, heads)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        torch.testing.assert_close(F.scaled_dot_product_attention(heads, heads, heads), expected)


def test_profiling_leaves_the_driver_alone(capfd):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.ones(2, device=GPU).sin()
    assert "aten::sin" in profile.key_averages().table()
    assert "driver" not in capfd.readouterr().err
