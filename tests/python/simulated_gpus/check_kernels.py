"""GPU-only kernels: a stand-in computes the same, and one that has none is named."""

import importlib.util
import inspect
import math

import pytest
import torch
import torch.utils.flop_counter

from hangfuzz import _cuda


def attention_by_definition(q, k, v, causal=False, window_size=(-1, -1), softcap=0.0):
    """For one sequence, a query at a time."""
    out = torch.zeros_like(q)
    for row in range(len(q)):
        at = row + len(k) - len(q)
        first = 0 if window_size[0] < 0 else max(at - window_size[0], 0)
        for head in range(q.shape[1]):
            seen = slice(first, at + 1 if causal else None), head * k.shape[1] // q.shape[1]
            scores = k[seen] @ q[row, head] / math.sqrt(q.shape[-1])
            scores = softcap * (scores / softcap).tanh() if softcap else scores
            out[row, head] = scores.softmax(0) @ v[seen]
    return out


@pytest.mark.parametrize("queries", [5, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"causal": True}, {"causal": True, "window_size": (1, 0)}, {"causal": True, "softcap": 0.5}],
)
def test_flash_attention(queries, options):
    from flash_attn import flash_attn_func

    q = torch.randn(1, queries, 4, 8, device="cuda")
    k, v = torch.randn(2, 1, 5, 2, 8, device="cuda")
    out = flash_attn_func(q, k, v, **options)
    assert out.is_cuda
    torch.testing.assert_close(out[0], attention_by_definition(q[0], k[0], v[0], **options))


def test_packed_sequences_do_not_see_each_other_or_block_the_host(host):
    from flash_attn.bert_padding import pad_input, unpad_input
    from flash_attn.flash_attn_interface import flash_attn_varlen_qkvpacked_func

    qkv = torch.randn(2, 4, 3, 2, 8, device="cuda", requires_grad=True)
    rows, indices, bounds, longest, _ = unpad_input(qkv, torch.tensor([[1, 1, 0, 0], [1, 1, 1, 1]]).cuda())
    host.log.clear()
    out = pad_input(flash_attn_varlen_qkvpacked_func(rows, bounds, longest, causal=True), indices, 2, 4)
    assert host.log == []
    for at, length in enumerate((2, 4)):
        expected = attention_by_definition(*qkv[at, :length].detach().unbind(1), causal=True)
        torch.testing.assert_close(out[at, :length], expected)
    out.sum().backward()
    assert qkv.grad[0, :2].any() and not qkv.grad[0, 2:].any()


def test_rotary_embeddings_multiply_by_a_phase():
    from flash_attn.layers.rotary import apply_rotary_emb

    x, angles = torch.randn(2, 3, 1, 4), torch.randn(3, 2)
    turned = torch.complex(x[..., :2], x[..., 2:]) * torch.polar(torch.ones(3, 2), angles)[:, None]
    expected = torch.cat([turned.real, turned.imag], -1)
    torch.testing.assert_close(apply_rotary_emb(x, angles.cos(), angles.sin()), expected)


def test_fused_optimizers_step_as_plain_ones_do():
    from apex.optimizers import FusedAdam

    def stepped(kind, **options):
        weight = torch.ones(3, device="cuda", requires_grad=True)
        weight.grad = torch.tensor([1.0, -2.0, 0.0], device="cuda")
        kind([weight], lr=0.1, weight_decay=0.5, **options).step()
        return weight

    torch.testing.assert_close(stepped(torch.optim.AdamW, fused=True), stepped(torch.optim.AdamW))
    torch.testing.assert_close(stepped(FusedAdam), stepped(torch.optim.AdamW))
    torch.testing.assert_close(stepped(FusedAdam, adam_w_mode=False), stepped(torch.optim.Adam))


def test_a_gpu_can_count_integers():
    assert torch.histc(torch.tensor([0, 2, 2], device="cuda"), 3, 0, 2).tolist() == [1, 0, 2]


def test_a_flash_kernel_with_no_stand_in_is_named_when_it_is_called(host):
    from flash_attn import flash_attn_with_kvcache

    with pytest.raises(NotImplementedError):
        flash_attn_with_kvcache()
    assert host.log == [("unsupported", "flash_attn.flash_attn_with_kvcache is not simulated")]


@pytest.mark.skipif(not hasattr(torch.ops.aten.mm, "dtype"), reason="this release of torch has no out_dtype")
def test_a_product_with_an_out_dtype_is_not_rounded():
    row = torch.tensor([[256.0, 1.0]], dtype=torch.bfloat16, device="cuda")
    column, total = torch.ones_like(row).T, torch.ones(1, 1, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        assert torch.mm(row, column, out_dtype=torch.float32).item() == 257
    torch.addmm(total, row, column, out_dtype=torch.float32, alpha=2, out=total)
    assert total.item() == 515


def test_torchs_variable_length_attention(host):
    varlen = pytest.importorskip("torch.nn.attention.varlen")
    if "enable_gqa" not in inspect.signature(varlen.varlen_attn).parameters:
        pytest.skip("this release of torch has an earlier form of it")
    inputs = [torch.randn(5, heads, 8, device="cuda", requires_grad=True) for heads in (4, 2, 2)]
    bounds, weights = torch.tensor([0, 2, 5, 5], dtype=torch.int32).cuda(), torch.randn(5, 4, 8).cuda()
    host.log.clear()
    out = varlen.varlen_attn(*inputs, bounds, bounds, 3, 3, window_size=(-1, 0), enable_gqa=True)
    gradients = torch.autograd.grad(out, inputs, weights)
    assert host.log == []
    sequences = zip(*(part.split([2, 3]) for part in inputs), strict=True)
    expected = torch.cat([attention_by_definition(*parts, causal=True) for parts in sequences])
    torch.testing.assert_close((out, gradients), (expected, torch.autograd.grad(expected, inputs, weights)))


def test_an_unknown_kernel_gives_made_up_values_that_follow_its_inputs(host):
    library = torch.library.Library("unknown", "DEF")
    library.define("route(Tensor scores, Tensor(a!) workspace) -> (Tensor, Tensor)")
    library.define("shapeless(Tensor scores) -> Tensor")
    torch.library.register_fake(
        "unknown::route", lambda scores, _: (scores.sum(1), scores.argmax(1)), lib=library
    )

    def route(number):
        workspace = torch.rand(2, device="cuda")
        results = torch.ops.unknown.route(torch.full((2, 3), number, device="cuda"), workspace)
        assert all(result.is_cuda for result in results)
        return [tensor.tolist() for tensor in (*results, workspace)]

    assert route(1.0) == route(1.0) != route(2.0)
    assert route(1.0)[1] == [0, 0] and math.isnan(route(math.inf)[0][0])
    assert host.notes == {"the GPU kernel unknown::route is not simulated, so its results were made up"}
    late, _ = torch.ops.unknown.route(host.withhold(torch.ones(2, 3).cuda()), torch.ones(2, device="cuda"))
    with torch.utils.flop_counter.FlopCounterMode(display=False):  # Any mode, as in a backward pass.
        host.complete()
    assert late.tolist() == route(1.0)[0]
    with pytest.raises(NotImplementedError, match="the GPU kernel unknown::shapeless") as raised:
        torch.ops.unknown.shapeless(torch.ones(1, device="cuda"))
    assert _cuda.reached_real_gpu(raised.value)


def test_a_kernel_for_cuda_that_is_written_in_python_runs(host):
    @torch.library.custom_op("unknown::double", mutates_args=(), device_types="cuda")
    def double(values: torch.Tensor) -> torch.Tensor:
        assert values.is_cuda
        return values * 2

    assert double(torch.ones(1, device="cuda")).item() == 2
    with pytest.raises(NotImplementedError):
        double(torch.ones(1))


def test_triton_seems_absent_to_code_that_asks():
    triton = pytest.importorskip("triton")
    assert importlib.util.find_spec("triton") is None
    assert not torch.utils._triton.has_triton()
    assert not any(backend.driver.is_active() for backend in triton.backends.backends.values())


def test_a_triton_kernel_is_interpreted_or_its_stores_are_made_up(host):
    pytest.importorskip("triton")
    from triton_kernels import assembly, row_sums

    rows = host.withhold(torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16, device="cuda"))
    sums = rows.new_zeros(2)
    row_sums[lambda settings: (2,)](rows, sums, 2)
    assert sums.tolist() == [6, 14]
    assert not host.notes
    index = torch.ones(1, dtype=torch.int64, device="cuda")
    assembly[(1,)](rows, index, sums)
    assert sums.max() < 1 and (rows.sum().item(), index.item()) == (10, 1)
    assert "the Triton kernel assembly is not simulated" in host.notes.pop()


def test_a_raw_storage_can_be_on_a_gpu():
    gpu = torch.device("cuda", 1)
    made = torch.UntypedStorage(4, device=gpu)
    for storage in (made, made.clone(), torch._C._construct_storage_from_data_pointer(0, gpu, 4)):
        assert (storage.device, storage.is_cuda) == (gpu, True)
        assert torch.empty(0, device=gpu).set_(storage).device == gpu
    assert not made.cpu().is_cuda


def test_a_cuda_extension_is_named():
    from torch.utils.cpp_extension import load, load_inline

    for build in (lambda: load("scan", ["a.cpp", "b.cu"]), lambda: load_inline("scan", "", "kernel")):
        with pytest.raises(RuntimeError, match="the CUDA extension scan") as raised:
            build()
        assert _cuda.reached_real_gpu(raised.value)


def test_only_a_missing_package_of_kernels_is_a_gap():
    assert _cuda.reached_real_gpu(ModuleNotFoundError("No module named 'bitsandbytes'", name="bitsandbytes"))
    assert not _cuda.reached_real_gpu(ModuleNotFoundError("No module named 'pandas'", name="pandas"))
