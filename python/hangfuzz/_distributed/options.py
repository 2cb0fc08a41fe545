"""A collective's options, from whichever of torch's overloads it was called through."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_OPTION_NAMES = ("opts", "op", "root", "timeout")


@dataclass(frozen=True)
class Options:
    op: Any = None  # A ReduceOp; None is the sum.
    root: int = 0
    timeout: timedelta | None = None  # None is the group's.
    blocks: bool = False
    device_ids: Sequence[int] = ()
    device: torch.device | None = None

    @property
    def reduction(self) -> Any:
        return dist.ReduceOp.SUM if self.op is None else self.op


def timeout_if_set(timeout: timedelta | None) -> timedelta | None:
    """C++ marks an unset timeout as -1 ms."""
    return None if timeout is None or timeout < timedelta(0) else timeout


def _options(given: dict[str, Any]) -> Options:
    if "opts" not in given:
        return Options(given.get("op"), given.get("root", 0), timeout_if_set(given.get("timeout")))
    opts = given["opts"]
    return Options(
        getattr(opts, "reduceOp", None),
        getattr(opts, "rootRank", 0),
        timeout_if_set(opts.timeout),
        not getattr(opts, "asyncOp", True),
        getattr(opts, "device_ids", ()),
        getattr(opts, "device", None),
    )


def bind(
    method: str, overloads: Sequence[Sequence[str]], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], Options]:
    """Splits a call's arguments into its operands, in their order, and its options."""
    for names in overloads:
        if len(args) > len(names) or not set(kwargs) <= set(names[len(args) :]):
            continue
        given = dict(zip(names, args, strict=False), **kwargs)
        operands = [name for name in names if name not in _OPTION_NAMES]
        # In the place of `opts`, other overloads have a reduction, a root or a timeout.
        opts_fit = "opts" not in given or hasattr(given["opts"], "timeout")
        if opts_fit and all(name in given for name in operands):
            return [given[name] for name in operands], _options(given)
    forms = " or ".join(f"({', '.join(names)})" for names in overloads)
    raise TypeError(f"{method}(): incompatible function arguments; it takes {forms}")
