"""How the process groups of torch differ, and which one a script gets. docs/model.md has the evidence."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch.distributed.distributed_c10d as c10d

from .._base.requirements import torch_release
from .._rank import wire
from . import rejections


@dataclass(frozen=True)
class Rules:
    name: str
    checks: tuple[rejections.Check, ...]
    backend: str = "nccl"  # As the engine knows it.
    binds_every_group: bool = False  # To a GPU, also without `device_id`.
    pairs_apart_if_bound: bool = False  # Unbatched sends then still get a communicator for each pair.
    outsiders_always_split: bool = False  # A bound world, also for a group whose members do not.
    lists_pair_with_flat_forms: bool = True
    async_barrier_holds_host: bool = True
    obeys_call_timeouts: bool = False


GLOO = Rules("gloo", rejections.GLOO, backend="gloo", obeys_call_timeouts=True)
CLASSIC = Rules("classic", rejections.CLASSIC)
NCCL2 = Rules(
    "nccl2",
    rejections.NCCL2,
    binds_every_group=True,
    lists_pair_with_flat_forms=False,
    async_barrier_holds_host=False,
    obeys_call_timeouts=True,
)
NCCL_LAZY = replace(NCCL2, name="nccl-lazy", pairs_apart_if_bound=True)

# What changed after 2.7 shows in no name or attribute.
_UP_TO_2_7 = {
    GLOO: replace(GLOO, checks=rejections.GLOO_UP_TO_2_7),
    CLASSIC: replace(
        CLASSIC, checks=rejections.CLASSIC_UP_TO_2_7, pairs_apart_if_bound=True, outsiders_always_split=True
    ),
}
_BY_CREATOR = {
    "_create_gloo_process_group": GLOO,
    "_create_nccl_process_group": CLASSIC,
    "_create_nccl2_process_group": NCCL2,
    "_create_nccl_lazy_process_group": NCCL_LAZY,
}
_BUILT_IN = {"gloo": GLOO, "nccl": CLASSIC}  # Where torch constructs these itself, with no creator.


def rules_for(backend: str) -> Rules:
    """Goes by the creator that torch has registered under the name."""
    backends: Any = c10d.Backend
    if hasattr(backends, "_ensure_backend_registered"):
        backends._ensure_backend_registered(backend)
    plugin = backends._plugins.get(backend.upper())
    creator = getattr(plugin and plugin.creator_fn, "__name__", "")
    rules = _BY_CREATOR.get(creator) if plugin else _BUILT_IN.get(backend)
    if rules is None:
        wire.unsupported(f"the back end '{backend}' is not simulated")
    return _UP_TO_2_7.get(rules, rules) if torch_release() <= (2, 7) else rules
