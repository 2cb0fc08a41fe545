"""Blocks the network. With --allow-network, only the first run sends requests."""

from __future__ import annotations

from .._rank import Rank
from . import http_clients, offline, uploads
from .connections import Connections
from .exchanges import Exchanges

__all__ = ["Connections", "install", "offline"]


def install(rank: Rank) -> None:
    """In the warm parent, before the script's libraries are imported."""
    offline.install(hubs_too=not rank.job.allow_network)
    rank.part(Connections)
    if rank.job.allow_network and rank.part(Exchanges).recording is not None:
        http_clients.install()
        uploads.install()
