"""What an ATen operator does with its arguments, by its schema."""

from __future__ import annotations

from typing import Any

import torch

# These make a tensor like their first argument, and read none of its values.
MAKE_ALIKE = frozenset(
    """empty_like zeros_like ones_like full_like rand_like randn_like randint_like new_empty
    new_empty_strided new_zeros new_ones new_full""".split()
)


def written_parameters(op: Any) -> dict[str, int]:
    """Their positions, by name."""
    return {p.name: at for at, p in enumerate(op._schema.arguments) if p.alias_info and p.alias_info.is_write}


def needs_values(op: Any) -> bool:
    """Whether its result's shape, or a result that is no tensor, depends on values."""
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags
