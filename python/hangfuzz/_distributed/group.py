"""The process group that scripts, and torch's own C++, talk to."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .._rank import current
from . import backend, collectives, imitation, work
from .collectives import link_for
from .links import Link
from .work import Work


class ProcessGroup(dist.ProcessGroup):
    """Its collectives are in `collectives`."""

    def __init__(self, links: dict[str, Link], store: dist.Store, name: str) -> None:
        self._default_link = links.get("cuda", next(iter(links.values())))
        super().__init__(self._default_link.index, self._default_link.size)
        self.links, self.store, self._name, self._description = links, store, name, ""
        self._backends = {
            link: (backend.Nccl if link.is_nccl else backend.Gloo)(link) for link in links.values()
        }

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        link_for(self.links, "cpu").monitored_barrier(timeout, wait_all_ranks)

    def recvAnysource(self, *args: Any) -> Any:
        return self.recv_anysource(*args)

    def _start_coalescing(self, device_type: torch.device) -> None:
        link_for(self.links, device_type.type).start_batch()

    def _end_coalescing(self, device_type: torch.device) -> Work:
        return link_for(self.links, device_type.type).end_batch()

    def _wait_for_pending_works(self) -> None:
        for link in self._backends:
            link.finish_calls()

    def shutdown(self) -> None:
        current().part(work.Futures).wait_for_all()
        self._wait_for_pending_works()

    def set_timeout(self, timeout: timedelta) -> None:
        for link in self._backends:
            link.set_timeout(timeout)

    def _add_ephemeral_timeout(self, timeout: timedelta) -> None:
        for link in self._backends:
            link.extend_timeout(timeout)

    def _get_backend(self, device: torch.device) -> Any:
        return self._backends[link_for(self.links, device.type)]

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device(kind) for kind in self.links]

    def name(self) -> str:
        return self._default_link.backend

    def getBackendName(self) -> str:
        """Told of "gloo", DDP's logger would look for the real back end."""
        return "nccl" if self.name() == "nccl" else "simulated gloo"

    def get_group_store(self) -> dist.Store:
        return self.store

    def getGroupName(self) -> str:
        return self._name

    def getGroupDesc(self) -> str:
        return self._description

    def _set_group_name(self, name: str) -> None:
        self._name = name

    def _set_group_desc(self, desc: str) -> None:
        self._description = desc

    def _get_sequence_number_for_group(self) -> int:
        return self._default_link.calls

    def _set_sequence_number_for_group(self) -> None:
        """The count starts at zero on every rank."""

    def _enable_collectives_timing(self) -> None:
        """It shows only in `Work._get_duration`, which is not simulated."""

    def _has_hooks(self) -> bool:
        return False

    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)

    _get_backend_name = name
    get_backend = _get_backend
    start_coalescing = _start_coalescing
    end_coalescing = _end_coalescing


_CALLED_BY_CPP = (
    "getBackendName",
    "getGroupName",
    "getGroupDesc",
    "recvAnysource",
    "start_coalescing",
    "end_coalescing",
)
collectives.add_to(ProcessGroup, dist.ProcessGroup)
imitation.imitate(
    ProcessGroup,
    dist.ProcessGroup,
    inherited=["rank", "size", "bound_device_id", "boxed", "_id"],
    own=_CALLED_BY_CPP,
)
