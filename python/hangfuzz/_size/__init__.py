"""Fits a large model into a small machine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .doubts import excuse

if TYPE_CHECKING:
    from .._sim.parent import Job

__all__ = ["HOW_TO_SHRINK", "excuse", "finish", "install", "start"]

HOW_TO_SHRINK = (
    "Give --shrink-model, which builds a Transformers model small and makes other large tensors shape-only. "
    "If that is not enough, lower --shape-only, or use fewer ranks, fewer --jobs or less data"
)


def install(job: Job) -> None:
    """In the warm parent, before the script's libraries are imported."""


def start(job: Job) -> None:
    """At a rank's birth."""


def finish() -> None:
    """As a rank ends."""
