"""Gives a Transformers config few, narrow layers.

What it cannot be sure of it leaves alone, since shape-only tensors make a model of any size fit.

It keeps two layers, or one of each kind and each that a setting names. Widths are divided by one power of
two, down to 8 features a head, unless the user's code spells out the model's width.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import Any

MARK = "shrunk_by_hangfuzz"  # It is saved with the config, and so tells the run's own checkpoints.

_FEWEST_LAYERS = 2
# Each width stays a multiple of this, so tensor parallelism and rotary embeddings still divide it.
_GRAIN = 8

_DEPTH = re.compile(r"(num|n)_(hidden_|encoder_|decoder_)?layers?|(en|de)coder_layers|depth")
# These name a layer, or say how often a kind of layer comes.
_ABOUT_LAYERS = re.compile(r"layer|first_k_dense|sparse_step|_interval|_period|_pattern|indexes|indices")
_WIDTH = re.compile(
    r"hidden_size|n_embd|d_model|embed_dim|embedding_size|word_embed_proj_dim|dim|hidden_dim|n_inner|d_ff|d_kv"
    r"|(\w+_)?(intermediate_size|ffn_dim|head_dim|lora_rank)|ffn_hidden_size|rotary_dim"
)
_HEADS = re.compile(r"(num|n)_(attention_)?heads?|(en|de)coder_attention_heads")
_MODEL_WIDTHS = ("hidden_size", "n_embd", "d_model", "embed_dim", "dim")
_NO_WIDTH = re.compile(
    r"token|vocab|position|_ids?$|_index$|length|_len$|window|heads?$|layer|experts|label|image_size|patch_size"
    r"|buckets|distance|n_ctx|theta|scalar|factor$|beta_|mel_bins|task_specific|quantization|^depth$"
)
_LEAST_UNKNOWN_WIDTH = 16


def is_no_width(name: str) -> bool:
    return _NO_WIDTH.search(name) is not None


def _family(config: Any) -> Iterator[Any]:
    yield config
    for part in vars(config).values():
        if hasattr(part, "model_type"):
            yield from _family(part)


def _counts(config: Any, names: re.Pattern[str]) -> dict[str, int]:
    settings = vars(config).items()
    return {
        name: value for name, value in settings if type(value) is int and value > 0 and names.fullmatch(name)
    }


def _per_layer(config: Any, depth: int) -> dict[str, Any]:
    settings = vars(config).items()
    return {
        name: value for name, value in settings if isinstance(value, (list, tuple)) and len(value) == depth
    }


def _layers_needed(config: Any, depth: int) -> int:
    """Enough to keep one layer of each kind, and every layer that a setting names."""
    lists = _per_layer(config, depth)
    varying = (value for value in lists.values() if list(value) != list(range(depth)))  # Or it names all.
    kinds = [repr(kind) for kind in zip(*varying, strict=True)]
    needed = [_FEWEST_LAYERS, *(kinds.index(kind) + 1 for kind in kinds)]
    for name, value in vars(config).items():
        if not value or name in lists or _DEPTH.fullmatch(name) or not _ABOUT_LAYERS.search(name):
            continue
        if name == "max_window_layers" or "token" in name:
            continue
        if "shared" in name or isinstance(value, dict):
            return depth
        numbers = value if isinstance(value, (list, tuple)) else [value]
        needed += [number + 1 if number >= 0 else -number for number in numbers if type(number) is int]
    return min(max(needed), depth)


def _cut_layers(config: Any) -> Iterator[str]:
    for name, depth in _counts(config, _DEPTH).items():
        if (kept := _layers_needed(config, depth)) < depth:
            vars(config).update({key: value[:kept] for key, value in _per_layer(config, depth).items()})
            vars(config)[name] = kept
            yield f"{name} {depth} to {kept}"


def _may_hide_a_width(name: str, value: object) -> bool:
    if _WIDTH.fullmatch(name):
        return isinstance(value, (list, tuple))
    if is_no_width(name) and not (name.endswith("factor") and isinstance(value, list)):
        return False
    if isinstance(value, dict):
        return any(_may_hide_a_width(str(key), part) for key, part in value.items())
    if isinstance(value, (list, tuple)):
        return any(isinstance(part, (int, float, list)) for part in value)
    return type(value) is int and value >= _LEAST_UNKNOWN_WIDTH


def _divisor(family: list[Any], fixed: Set[object]) -> int:
    """One for all widths, so that each relation between them still holds."""
    widths = []
    for config in family:
        if any(_may_hide_a_width(name, value) for name, value in vars(config).items()):
            return 1
        own = _counts(config, _WIDTH)
        whole = [own[name] for name in _MODEL_WIDTHS if name in own]
        if not fixed.isdisjoint(whole):
            return 1
        widths += [
            *own.values(),
            *(size // heads for size in whole for heads in _counts(config, _HEADS).values()),
        ]
    divisor = 1
    while widths and all(width and width % (2 * divisor * _GRAIN) == 0 for width in widths):
        divisor *= 2
    return divisor


def shrink(config: Any, fixed: Set[object]) -> list[str]:
    """Changes it in place, and says how. A model whose width is among the `fixed` numbers keeps it."""
    family = list(_family(config))
    divisor = 1 if any(MARK in vars(member) for member in family) else _divisor(family, fixed)
    changes: list[str] = []
    for member in family:
        changes += _cut_layers(member)
        for name, width in _counts(member, _WIDTH).items() if divisor > 1 else ():
            vars(member)[name] = width // divisor
            if name in _MODEL_WIDTHS:
                changes.append(f"{name} {width} to {width // divisor}")
        vars(member)[MARK] = True
    return changes
