"""Fits a long job into a short run, and says which of its lines the run never came to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import epochs, lightning, lines, loaders, stop
from .epochs import explain

if TYPE_CHECKING:
    from .._sim.parent import Job

__all__ = ["explain", "finish", "install", "shorten"]


def shorten(most_steps: int | None, most_batches: int | None) -> None:
    """What real ranks need too. Call it before importing libraries."""
    if most_steps is not None:
        stop.install(most_steps)
    if most_batches is not None:
        epochs.batches = most_batches
        loaders.install()
        lightning.install()


def install(job: Job) -> None:
    """In the warm parent, before the script's libraries are imported."""
    from .._sim import observations

    shorten(job.steps, job.short_epochs)
    lines.install()
    stop.after_last_step.append(observations.report_at_cut)


def finish() -> None:
    """As a rank ends."""
    lines.report()
    epochs.note_if_unused()
