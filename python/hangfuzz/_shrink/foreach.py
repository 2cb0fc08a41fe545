"""Operators on lists of tensors, as optimizers use. Each position in the lists is a call of its own."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._cuda.host import host
from . import shapes, storages, summaries, values
from .operators import Kwargs, operator_for
from .summaries import INFINITE, Summary

_ONE_BY_ONE = {"_foreach_copy_": torch.ops.aten.copy_.default, "_foreach_zero_": torch.ops.aten.zero_.default}
_LEAST_FORGOTTEN = 1024  # Elements.


class ListOperator:
    """All that depends only on the operator is decided once."""

    def __init__(self, op: Any) -> None:
        self._op, self._operator = op, operator_for(op)
        name = op._opname
        self._one_by_one, self._copies = _ONE_BY_ONE.get(name), name == "_foreach_copy_"
        self._updates = name.startswith("_foreach_") and name.endswith("_")
        self._packs_numbers = op._overloadname == "Tensor" and name.startswith("_foreach_addc")
        self._returns = bool(op._schema.returns)
        self._seed, self._threshold = shapes.seed_of(name), storages.threshold()

    def __call__(self, args: Any, kwargs: Kwargs) -> Any:
        count = len(args[0]) if isinstance(args[0], list) else 0
        is_listed = [isinstance(value, list) and len(value) == count for value in args]
        apart = {
            at
            for column, listed in zip(args, is_listed, strict=True)
            if listed and column and isinstance(column[0], Tensor)
            for at, held in enumerate(map(storages.holds, column))
            if type(held) not in storages.REAL
        }
        if not apart:
            return self._operator(args, kwargs)
        if self._packs_numbers:
            return ListOperator(self._op.overloadpacket.ScalarList)((*args[:3], args[3].tolist()), kwargs)

        def only(positions: list[int]) -> list[Any]:
            return [
                [arg[at] for at in positions] if listed else arg
                for arg, listed in zip(args, is_listed, strict=True)
            ]

        results: dict[int, Any] = {}
        if together := [at for at in range(count) if at not in apart]:
            results.update(zip(together, self._operator(only(together), kwargs) or (), strict=False))
        skipped = kwargs.get("found_inf") is not None and bool(kwargs["found_inf"])
        for at in () if skipped else sorted(apart):
            results[at] = self._run_one(only([at]), kwargs)
        return [results[at] for at in range(count)] if self._returns else None

    def _run_one(self, args: list[Any], kwargs: Kwargs) -> Any:
        if self._copies and _is_worth_forgetting(args[0][0], args[1][0]):
            return storages.write(args[0][0], values.summary_of(args[1][0]))
        if self._one_by_one is not None:
            return host.run_operator(self._one_by_one, [arg[0] for arg in args if isinstance(arg, list)], {})
        if self._updates and args[0][0].numel() >= self._threshold:
            return self._update(args[0][0], (*args, *kwargs.values()))
        result = self._operator(args, kwargs)
        return result[0] if result else None

    def _update(self, target: Tensor, operands: tuple[Any, ...]) -> None:
        """Most of an optimizer's step, so it goes without a plan."""
        digests, levels = [self._seed], []
        for operand in operands:
            x = operand[0] if type(operand) is list else operand
            digest, level, _ = values.summary_of(x) if isinstance(x, Tensor) else summaries.constant(x)
            digests.append(digest)
            levels.append(level)
        worst = max(levels)
        storages.write(target, Summary(hash(tuple(digests)), worst if worst >= INFINITE else levels[0]))


def _is_worth_forgetting(target: Tensor, source: Tensor) -> bool:
    """FSDP packs shards so. Those that are small but made up would cost every rank their bytes."""
    is_made_up = storages.holds(source) is not None
    return is_made_up and source.numel() >= _LEAST_FORGOTTEN and storages.is_shape_only(target)
