"""Keeps a run from the outside world or, with --allow-network, spares that world all runs but the first."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import connections, exchanges, http_clients, offline, uploads
from .connections import end_if_to_blame

if TYPE_CHECKING:
    from .._sim.parent import Job

__all__ = ["end_if_to_blame", "finish", "install", "start"]


def install(job: Job) -> None:
    """In the warm parent, before the script's libraries are imported."""
    offline.install(hubs_too=not job.allow_network)
    connections.install(job.allow_network)
    if job.allow_network and exchanges.install():
        http_clients.install()
        uploads.install()


def start() -> None:
    """At a rank's birth."""
    connections.start()


def finish() -> None:
    """As a rank ends."""
    connections.hear_from_sandbox()
