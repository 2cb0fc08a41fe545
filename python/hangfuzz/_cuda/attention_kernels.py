"""torch's own FlashAttention operators, which `torch.nn.attention.varlen` calls. Dropout is left out.

Tensors are indexed by position, head and feature, and by batch before those if no bounds are given.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from . import unsupported
from .flash_attention import bias_of


def _sequences(
    query: Tensor, key: Tensor, bounds_q: Tensor | None, bounds_k: Tensor | None
) -> Iterator[tuple[Any, Any, Any]]:
    """For each one: where its queries are, its keys, and its log-sum-exps."""
    if bounds_q is None or query.dim() == 4:
        yield from ((at, at, at) for at in range(len(query)))
        return
    ends_k = (bounds_q if bounds_k is None else bounds_k).tolist()
    for queries, keys in zip(pairwise(bounds_q.tolist()), pairwise(ends_k), strict=True):
        if queries[1] > queries[0] and keys[1] > keys[0]:
            yield slice(*queries), slice(*keys), (slice(None), slice(*queries))


def _by_head(tensor: Tensor, heads: int) -> Tensor:
    return tensor.float().repeat_interleave(heads // tensor.shape[1], 1).transpose(0, 1)


def _scale(query: Tensor, options: dict[str, Any]) -> float:
    return float(options.get("scale") or query.shape[-1] ** -0.5)


def _scores(q: Tensor, k: Tensor, is_causal: bool, options: dict[str, Any]) -> Tensor:
    for name in ("seqused_k", "alibi_slopes", "block_table", "grad_logsumexp"):
        if options.get(name) is not None:
            unsupported.refuse(f"torch's FlashAttention with {name}")
    left, right = (
        -1 if (size := options.get(f"window_size_{side}")) is None else size for side in ("left", "right")
    )
    return q @ k.mT * _scale(q, options) + bias_of(q, k, is_causal, (left, right), None)


def forward(
    query: Tensor, key: Tensor, value: Tensor, bounds_q: Any, bounds_k: Any, *settings: Any, **options: Any
) -> tuple[Tensor, ...]:
    heads, is_causal = query.shape[-2], settings[3]
    out = query.new_zeros(*query.shape[:-1], value.shape[-1])
    sums = torch.zeros(*query.shape[:-3], heads, query.shape[-3])
    for queries, keys, rows in _sequences(query, key, bounds_q, bounds_k):
        q, k, v = (_by_head(part, heads) for part in (query[queries], key[keys], value[keys]))
        scores = _scores(q, k, is_causal, options)
        sums[rows] = scores.logsumexp(-1)
        out[queries] = (scores.softmax(-1).masked_fill(scores == -torch.inf, 0) @ v).transpose(0, 1)
    random_state, unused = (torch.zeros(shape, dtype=torch.uint64) for shape in ((2,), ()))
    return out, sums, random_state, unused, query.new_empty(0)


def backward(gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **options: Any) -> Any:
    out, sums, bounds_q, bounds_k, _, _, _, is_causal, *_ = rest
    heads = query.shape[-2]
    to_query, to_key, to_value = map(torch.zeros_like, (query, key, value))
    for queries, keys, rows in _sequences(query, key, bounds_q, bounds_k):
        parts = query[queries], key[keys], value[keys], out[queries], gradient[queries]
        q, k, v, o, to_o = (_by_head(part, heads) for part in parts)
        scores = _scores(q, k, is_causal, options)
        weights = (scores - sums[rows][..., None]).exp().masked_fill(scores == -torch.inf, 0)
        to_scores = weights * (to_o @ v.mT - (to_o * o).sum(-1, keepdim=True)) * _scale(q, options)
        to_query[queries] = (to_scores @ k).transpose(0, 1)
        for target, by_head in ((to_key, to_scores.mT @ q), (to_value, weights.mT @ to_o)):
            target[keys] = by_head.unflatten(0, (key.shape[-2], -1)).sum(1).transpose(0, 1)
    return to_query, to_key, to_value
