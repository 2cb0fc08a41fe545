"""GPU-only kernels: a stand-in computes the same, and one that has none is named."""

import importlib.util
import math

import pytest
import torch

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


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="this build of torch has no Triton")
def test_a_triton_kernel_is_named(host):
    import triton

    @triton.heuristics({"size": lambda arguments: 1})
    @triton.jit
    def fused_swiglu(pointer, size):
        pass

    with pytest.raises(NotImplementedError):
        fused_swiglu[(1,)](torch.ones(1, device="cuda"))
    assert host.log == [("unsupported", "the Triton kernel fused_swiglu is not simulated")]


def test_a_cuda_extension_is_named():
    from torch.utils.cpp_extension import load, load_inline

    for build in (lambda: load("scan", ["a.cpp", "b.cu"]), lambda: load_inline("scan", "", "kernel")):
        with pytest.raises(RuntimeError, match="the CUDA extension scan") as raised:
            build()
        assert _cuda.reached_real_gpu(raised.value)


def test_only_a_missing_package_of_kernels_is_a_gap():
    assert _cuda.reached_real_gpu(ModuleNotFoundError("No module named 'bitsandbytes'", name="bitsandbytes"))
    assert not _cuda.reached_real_gpu(ModuleNotFoundError("No module named 'pandas'", name="pandas"))
