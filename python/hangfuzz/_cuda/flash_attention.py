"""The functions of the flash_attn package, on torch's own attention.

Tensors are indexed by batch, position, head and feature.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import modes, pending, unsupported

Window = tuple[int, int]


def bias_of(q: Tensor, k: Tensor, causal: bool, window: Window, slopes: Tensor | None) -> Tensor:
    """The last query is in line with the last key."""
    queries, keys = q.shape[-2], k.shape[-2]
    rows = torch.arange(keys - queries, keys, device=q.device, dtype=torch.float32)
    ahead = torch.arange(keys, device=q.device, dtype=torch.float32) - rows[:, None]
    bias = torch.zeros_like(ahead) if slopes is None else -slopes[..., None, None] * ahead.abs()
    left, right = window[0], 0 if causal else window[1]
    if left >= 0:
        bias = bias.masked_fill(ahead < -left, -torch.inf)
    if right >= 0:
        bias = bias.masked_fill(ahead > right, -torch.inf)
    return bias.to(q.dtype)


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Its second result, on request, is each query's log-sum-exp, which ring attention needs."""
    k, v = (part.repeat_interleave(q.shape[2] // part.shape[2], 2) for part in (k, v))
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    is_plain = max(window_size) < 0 and alibi_slopes is None and (not causal or q.shape[2] == k.shape[2])
    if softcap or return_attn_probs:
        scores = (q @ k.mT).float() * (softmax_scale or q.shape[-1] ** -0.5)
        if softcap:
            scores = softcap * torch.tanh(scores / softcap)
        scores = scores + bias_of(q, k, causal, window_size, alibi_slopes)
        weights = F.dropout(scores.softmax(-1).nan_to_num(), dropout_p)
        out = (weights.to(v.dtype) @ v).transpose(1, 2).contiguous()
        return (out, scores.logsumexp(-1), None) if return_attn_probs else out
    bias = None if is_plain else bias_of(q, k, causal, window_size, alibi_slopes)
    out = F.scaled_dot_product_attention(q, k, v, bias, dropout_p, causal and is_plain, scale=softmax_scale)
    return out.transpose(1, 2).contiguous()


def _lengths(bounds: Tensor, total: int) -> list[int]:
    """The real kernel reads them on the GPU, so the host does not wait for its stream."""
    pending.settle([bounds])
    with modes.suspended():
        return [end - start for start, end in pairwise([*bounds.tolist(), total])]


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Tensor:
    if return_attn_probs or block_table is not None:
        unsupported.refuse("flash_attn_varlen_func with return_attn_probs or a block_table")
    *queries, padding = q[None].split(_lengths(cu_seqlens_q, len(q)), 1)
    keys, values = (part[None].split(_lengths(cu_seqlens_k, len(k)), 1) for part in (k, v))
    outputs = []
    for at, sequence in enumerate(zip(queries, keys, values, strict=False)):
        slopes = alibi_slopes[at] if alibi_slopes is not None and alibi_slopes.dim() == 2 else alibi_slopes
        outputs.append(
            flash_attn_func(*sequence, dropout_p, softmax_scale, causal, window_size, softcap, slopes)
        )
    return torch.cat([*outputs, v.new_zeros(*padding.shape[:3], v.shape[-1])], 1)[0]


def flash_attn_qkvpacked_func(qkv: Tensor, *args: Any, **kwargs: Any) -> Any:
    q, k, v = qkv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    k, v = kv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *args: Any, **kwargs: Any
) -> Tensor:
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(q, k, v, *args, **kwargs)


def index_first_axis(rows: Tensor, indices: Tensor) -> Tensor:
    return rows[indices]


def unpad_input(
    hidden_states: Tensor, attention_mask: Tensor, unused_mask: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, int, Tensor]:
    kept = attention_mask if unused_mask is None else attention_mask + unused_mask
    lengths, indices = kept.sum(-1, dtype=torch.int32), kept.flatten().nonzero()[:, 0]
    bounds = F.pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
    used = attention_mask.sum(-1, dtype=torch.int32)
    return hidden_states.flatten(0, 1)[indices], indices, bounds, int(lengths.max()), used


def pad_input(hidden_states: Tensor, indices: Tensor, batch: int, seqlen: int) -> Tensor:
    padded = hidden_states.new_zeros(batch * seqlen, *hidden_states.shape[1:])
    return torch.unflatten(padded.index_copy(0, indices, hidden_states), 0, (batch, seqlen))


def apply_rotary_emb(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    if not isinstance(seqlen_offsets, int):
        unsupported.refuse("flash_attn's apply_rotary_emb with a tensor of offsets")
    lengths = [x.shape[1]] if cu_seqlens is None else _lengths(cu_seqlens, len(x))
    positions = torch.cat([torch.arange(length, device=x.device) for length in lengths]) + seqlen_offsets
    cos, sin, width = cos[positions, None], sin[positions, None], 2 * cos.shape[-1]
    pair_axis = -1 if interleaved else -2
    first, second = x[..., :width].unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(pair_axis)
    turned = torch.stack([first * cos - second * sin, first * sin + second * cos], pair_axis).flatten(-2)
    result = torch.cat([turned.to(x.dtype), x[..., width:]], -1)
    return x.copy_(result) if inplace else result
