"""The back ends that `ProcessGroup._get_backend` returns."""

from __future__ import annotations

from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch
from torch._C import _distributed_c10d as native

from .._rank import wire
from . import collectives, imitation
from .links import Link
from .operations import HOST
from .work import Work


def build_real_backend(*args: Any, **kwargs: Any) -> None:
    wire.unsupported("a back end that the script constructs itself is not simulated")


class AbsentNccl:
    """A CPU build has no ProcessGroupNCCL, whose options scripts pass to init_process_group."""

    class Options:
        backend = "nccl"

        def __init__(self, is_high_priority_stream: bool = False) -> None:
            self.is_high_priority_stream = is_high_priority_stream
            self.config = SimpleNamespace()

    __init__ = build_real_backend


class _Members:
    """All that is simulated of either back end. Each gets those of these that its real class has."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.links = dict.fromkeys(["cuda"] if link.is_nccl else ["cpu", "cuda"], link)
        self.bound_device_id = None if link.bound == HOST else torch.device("cuda", link.bound)
        self.supports_coalescing = link.is_nccl
        nccl: Any = getattr(native, "ProcessGroupNCCL", AbsentNccl)
        self.options = nccl.Options() if link.is_nccl else native.ProcessGroupGloo._Options()  # type: ignore[attr-defined]
        self.options._timeout = link.timeout

    @property
    def supports_splitting(self) -> bool:
        if self._link.is_nccl:
            return not self._link.is_lazy or self._link.calls > 0
        return hasattr(native.ProcessGroup, "split_group")

    def name(self) -> str:
        return self._link.backend

    def rank(self) -> int:
        return self._link.index

    def size(self) -> int:
        return self._link.size

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        self._link.monitored_barrier(timeout, wait_all_ranks)

    def set_timeout(self, timeout: timedelta) -> None:
        self._link.set_timeout(timeout)

    def _add_ephemeral_timeout(self, timeout: timedelta) -> None:
        self._link.extend_timeout(timeout)

    def shutdown(self) -> None:
        self._link.finish_calls()

    def get_error(self) -> Any:
        """An error ends the run."""
        return native.ErrorType.SUCCESS

    def comm_split_count(self) -> int:
        return self._link.splits

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        """Callers then allocate as usual, which changes no call."""
        return False

    def perform_nocolor_split(self, device: torch.device) -> None:
        """The split is made in `c10d`, by members and outsiders alike."""

    def eager_connect_single_device(self, device: torch.device) -> None:
        """The engine connects a bound group when it is joined, and any other on its first call."""

    def _start_coalescing(self) -> None:
        self._link.start_batch()

    def _end_coalescing(self) -> Work:
        return self._link.end_batch()

    def _get_sequence_number_for_group(self) -> int:
        return self._link.calls

    def _set_sequence_number_for_group(self) -> None:
        """The count starts at zero on every rank."""

    def _enable_collectives_timing(self) -> None:
        """It shows only in `Work._get_duration`, which is not simulated."""

    _get_backend_name = name
    _set_default_timeout = set_timeout
    _wait_for_pending_works = _shutdown = shutdown


def _class_like(name: str, own: list[str]) -> type:
    real = getattr(native, name, native.Backend)
    members = {key: value for key, value in vars(_Members).items() if key not in ("__dict__", "__weakref__")}
    if hasattr(native, name):  # Older releases set a timeout only on an instance of the real class.
        members["__class__"] = property(lambda self: real)
    ours = type(name, (), members)
    collectives.add_to(ours, real)
    imitation.imitate(ours, real, own=own)
    return ours


Gloo = _class_like("ProcessGroupGloo", own=["supports_splitting"])
Nccl = _class_like(
    "ProcessGroupNCCL", own=["perform_nocolor_split", "supports_splitting"]
)  # torch calls it in a CPU build too.
