"""Makes torch.distributed build our groups and stores, whichever back end the script names."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from .. import _cuda
from .._base.events import Event, Function, returning
from .._base.requirements import torch_release
from .._hooks import distributed as hooks
from .._rank import Rank, current, wire
from . import store
from .backend import AbsentNccl, build_real_backend
from .collectives import link_for
from .group import ProcessGroup
from .links import Link, Place
from .operations import HOST
from .rules import Rules, rules_for
from .timeout_risks import TimeoutRisks
from .variables import Variables

_BACKEND = "hangfuzz"


def _rules_by_device(backend: str) -> dict[str, Rules]:
    named = c10d.BackendConfig(c10d.Backend(backend)).get_device_backend_map()
    if not torch.cuda.is_available() and "cpu" not in named:
        wire.reject("the script asks for NCCL, but --backend gloo shows it no GPU")
    return {kind: rules_for(str(name)) for kind, name in named.items() if kind in ("cpu", "cuda")}


def _own_gpu(rank: int) -> torch.device:
    """The one that NCCL2 takes when it is given none. The current device plays no part."""
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", rank)) % _cuda.device_count())


def _make_group(
    name: str,
    label: str,
    rules: dict[str, Rules],
    place: Place,
    device: torch.device | None,
    keys: dist.Store,
) -> ProcessGroup:
    """`name` is torch's name for the group, and `label` the one in reports."""
    times = current().part(Groups).initialised
    label += f" (init {times})" if times > 1 else ""
    if device is not None and device.type == "cuda":
        place = dataclasses.replace(place, gpu=device.index)
    links: dict[Rules, Link] = {}
    for each in sorted(set(rules.values()), key=lambda each: each.backend, reverse=True):
        links[each] = Link(f"{label} ({each.backend})" if links else label, each, place)
    group = ProcessGroup({kind: links[each] for kind, each in rules.items()}, keys, name)
    group.bound_device_id = device
    return group


def _split(parent: Link, name: str, members: list[int], is_member: bool) -> str:
    """Returns the new group's label. Its members find each other through their parent, under any names."""
    parent.split(members[0] if is_member else -1)
    if not is_member:
        return ""
    agreed = wire.first(f"split {parent.name} {parent.splits} {members[0]}", name[:8])[0]
    return f"{agreed} from rank {members[0]}"


def _split_group(
    parent: ProcessGroup,
    ranks: Sequence[int],
    timeout: timedelta | None = None,
    opts: Any = None,
    group_name: str | None = None,
    group_desc: str | None = None,
    device_types: list[torch.device] | None = None,
) -> ProcessGroup | None:
    links = {kind.type: link_for(parent.links, kind.type) for kind in device_types or parent._device_types}
    first, places = next(iter(links.values())), list(ranks)
    group_name = group_name or f"{parent.group_name}:split:{places}"
    is_member = parent.rank() in places
    members = [first.members[place] for place in places]
    labels = [_split(link, group_name, members, is_member) for link in dict.fromkeys(links.values())]
    if not is_member:
        return None
    group = _make_group(
        group_name,
        labels[0],
        {kind: link.rules for kind, link in links.items()},
        Place(members, places.index(parent.rank()), timeout or first.timeout),
        parent.bound_device_id,
        dist.PrefixStore(f"{group_name}/", parent.store),
    )
    group._set_group_desc(group_desc or "")
    return group


def _split_group_of_old_torch(
    parent_pg: Any = None,
    split_ranks: Sequence[Sequence[int]] = (),
    timeout: timedelta | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> Any:
    """Takes the place of dist.split_group in releases where that constructs NCCL's back end itself."""
    parent: Any = parent_pg or c10d._get_default_group()
    if c10d._get_default_group().bound_device_id is None:
        raise RuntimeError("No device associated with the default pg, not safe to split any process groups")
    world: Any = c10d._world
    backend = world.pg_map[parent][0]
    places = next((sorted(part) for part in split_ranks if parent.rank() in part), [])
    name: Any = c10d._process_group_name(places, use_hashed_name=False) if places else ""
    group = _split_group(
        parent, places, timeout or c10d._get_default_timeout(backend), None, name, group_desc
    )
    if group is not None:
        members = group.links["cuda"].members
        world.pg_map[group] = backend, group.store
        world.pg_names[group] = name
        world.pg_backend_config[group] = world.pg_backend_config[parent]
        world.pg_group_ranks[group] = {rank: place for place, rank in enumerate(members)}
        world.pg_to_tag[group] = f"ptd:{name}"
        world.tags_to_pg.setdefault(f"ptd:{name}", []).append(group)
        torch._C._distributed_c10d._register_process_group(name, group)
    return group


def _batch_of_old_torch(proceed: Function, p2p_op_list: list[Any]) -> Any:
    """Up to 2.7, torch batches only for a group that is exactly of its own class."""
    c10d._check_p2p_op_list(p2p_op_list)
    group, device = p2p_op_list[0].group or c10d._get_default_group(), p2p_op_list[0].tensor.device
    if not group._get_backend(device).supports_coalescing:
        return proceed(p2p_op_list)
    with c10d._coalescing_manager(group, device, async_ops=True) as batch:
        proceed(p2p_op_list)
    return batch.works


def _name_for_gpus(backend: str) -> object:
    return c10d.BackendConfig(c10d.Backend(backend)).get_device_backend_map().get("cuda")


def _split_source(backend: str, is_member: bool) -> Link | None:
    """The world's link, if this rank splits that for a new group of this back end."""
    world: Any = c10d.GroupMember.WORLD
    link: Link | None = world.links.get("cuda")
    if link is None or link.bound == HOST or not world._get_backend(torch.device("cuda")).supports_splitting:
        return None
    is_alike = _name_for_gpus(backend) == _name_for_gpus(c10d._world.pg_map[world][0])
    return link if is_alike or (link.rules.outsiders_always_split and not is_member) else None


def _open_store(host: str, port: int, rank: int, size: int, timeout: timedelta, *args: Any) -> dist.Store:
    """The ranks wait for each other when they join the group, where a report can name it."""
    return store.TCPStore(host, port, size, rank == 0, timeout, wait_for_workers=False)


class Groups:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        rank.part(Variables)
        self.initialised = 0  # How many times the default group has been made.
        self.joining: Event[[int, int]] = Event()  # With the rank and world size that the script gives.
        self._next_group: ProcessGroup | None = None
        dist.Backend.register_backend(_BACKEND, lambda *args: self._next_group, devices=["cpu"])
        hooks.NEW_GROUP.subscribe(self._new_group)
        hooks.RENDEZVOUS.subscribe(self._rendezvous)
        hooks.SYNC_BUFFERS.subscribe(self._sync_buffers)
        if hasattr(dist.ProcessGroup, "split_group"):
            ProcessGroup.split_group = _split_group  # type: ignore[assignment, method-assign]
        else:
            hooks.OLD_SPLIT.redirect(_split_group_of_old_torch)
        if torch_release() <= (2, 7):
            hooks.OLD_BATCH.subscribe(_batch_of_old_torch)
        hooks.ATTACH_RECORDER.redirect(returning(None))  # It would watch the real back end from a thread.
        hooks.OPEN_STORE.redirect(_open_store)
        hooks.TCP_STORE.replace(store.TCPStore)
        hooks.FILE_STORE.replace(store.FileStore)
        for hook in hooks.NEW_BACKEND:
            hook.redirect(build_real_backend)
        if _cuda.device_count() > 0:
            hooks.HAS_NCCL.redirect(returning(True))
            hooks.supply_nccl(AbsentNccl)

    def _sync_buffers(self, proceed: Function, *args: Any) -> Any:
        with self._rank.sites.origin("" if torch.is_grad_enabled() else "ddp.buffers.no_grad"):
            return proceed(*args)

    def _rendezvous(self, proceed: Function, *args: Any, **kwargs: Any) -> Any:
        if not self._rank.engine.is_rank:
            self.joining.emit(0, 0)
        return proceed(*args, **kwargs)

    def _new_group(
        self,
        proceed: Function,
        size: int,
        index: int | None,
        members: list[int],
        backend: str,
        keys: dist.Store,
        name: str,
        **options: Any,
    ) -> Any:
        if backend == "fake":
            return proceed(size, index, members, backend, keys, name, **options)
        is_default = not members
        if is_default:
            self.joining.emit(index or 0, size)
            self.initialised += 1
            self._rank.part(TimeoutRisks).note_world(options["timeout"], backend)
        rules, ranks = _rules_by_device(backend), members or list(range(size))
        label, device = "world" if is_default else name, options.pop("device_id", None)
        tag = options.get("pg_tag")
        is_new = not (tag and c10d._find_pg_by_ranks_and_tag(tag, members))
        is_lazy = getattr(options.get("backend_options"), "lazy_init", False)

        if (
            is_new
            and not is_default
            and not is_lazy
            and (parent := _split_source(backend, index is not None))
        ):
            label = _split(parent, name, members, index is not None)
        if is_new and index is not None:
            if device is None and "cuda" in rules and rules["cuda"].binds_every_group:
                device = _own_gpu(ranks[index])
            place = Place(ranks, index, options["timeout"], is_lazy=is_lazy)
            own_keys = dist.PrefixStore(f"{name}/", keys)
            self._next_group = _make_group(name, label, rules, place, device, own_keys)

        group, group_keys = proceed(size, index, members, _BACKEND, keys, name, **options)
        if is_new and index is not None:
            c10d._world.pg_map[group] = backend, group_keys
            c10d._world.pg_backend_config[group] = str(c10d.BackendConfig(c10d.Backend(backend)))
        return group, group_keys
