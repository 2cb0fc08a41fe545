"""Keeps a run from the outside world."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._sim.parent import Job


def install(job: Job) -> None:
    """In the warm parent, before the script's libraries are imported."""


def start(job: Job) -> None:
    """At a rank's birth."""


def finish() -> None:
    """As a rank ends."""
