"""Operators on lists of tensors, as optimizers use. Each position in the lists is a call of its own."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from .._cuda.host import host
from . import shapes, storages, summaries, values
from .operators import Kwargs, operator_for
from .summaries import INFINITE, Summary

_ONE_BY_ONE = {"_foreach_copy_": torch.ops.aten.copy_.default, "_foreach_zero_": torch.ops.aten.zero_.default}
_LEAST_FORGOTTEN = 1024  # Elements.
_seed_of = functools.cache(shapes.seed_of)


def run(op: Any, args: Any, kwargs: Kwargs) -> Any:
    count = len(args[0]) if isinstance(args[0], list) else 0
    is_listed = [isinstance(value, list) and len(value) == count for value in args]
    columns = [
        arg
        for arg, listed in zip(args, is_listed, strict=True)
        if listed and arg and isinstance(arg[0], Tensor)
    ]
    apart = {at for column in columns for at, tensor in enumerate(column) if storages.is_shape_only(tensor)}
    if not apart:
        return operator_for(op)(args, kwargs)
    if op._overloadname == "Tensor" and op._opname.startswith("_foreach_addc"):
        return run(op.overloadpacket.ScalarList, (*args[:3], args[3].tolist()), kwargs)

    def only(positions: list[int]) -> list[Any]:
        return [
            [arg[at] for at in positions] if listed else arg
            for arg, listed in zip(args, is_listed, strict=True)
        ]

    results: dict[int, Any] = {}
    if together := [at for at in range(count) if at not in apart]:
        results.update(zip(together, operator_for(op)(only(together), kwargs) or (), strict=False))
    skipped = kwargs.get("found_inf") is not None and bool(kwargs["found_inf"])
    for at in () if skipped else sorted(apart):
        results[at] = _run_one(op, only([at]), kwargs)
    return [results[at] for at in range(count)] if op._schema.returns else None


def _is_worth_forgetting(target: Tensor, source: Tensor) -> bool:
    """FSDP packs shards so. Those that are small but made up would cost every rank their bytes."""
    is_made_up = storages.holds(source) is not None
    return is_made_up and source.numel() >= _LEAST_FORGOTTEN and storages.is_shape_only(target)


def _run_one(op: Any, args: list[Any], kwargs: Kwargs) -> Any:
    name, target = op._opname, args[0][0]
    if name == "_foreach_copy_" and _is_worth_forgetting(target, args[1][0]):
        return storages.write(target, values.summary_of(args[1][0]))
    if name in _ONE_BY_ONE:
        return host.run_operator(_ONE_BY_ONE[name], [arg[0] for arg in args if isinstance(arg, list)], {})
    if name.startswith("_foreach_") and name.endswith("_") and target.numel() >= storages.threshold():
        return _update(
            name, target, [arg[0] if isinstance(arg, list) else arg for arg in (*args, *kwargs.values())]
        )
    result = operator_for(op)(args, kwargs)
    return result[0] if result else None


def _update(name: str, target: Tensor, operands: list[Any]) -> None:
    """Most of an optimizer's step, so it goes without a plan."""
    parts = [values.summary_of(x) if isinstance(x, Tensor) else summaries.constant(x) for x in operands]
    worst = max(part.level for part in parts)
    digest = hash((_seed_of(name), *(part.digest for part in parts)))
    storages.write(target, Summary(digest, worst if worst >= INFINITE else parts[0].level))
