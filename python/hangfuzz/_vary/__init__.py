"""The ways in which a real run of a script can differ from this one, each put in at its source."""

from __future__ import annotations

from . import (
    amp,
    datasets,
    files,
    forwards,
    goals,
    loaders,
    points,
    seeds,
    signals,
    steps,
    streams,
    timing,
)
from .seeds import seed_unseeded

__all__ = ["finish", "install", "seed_unseeded", "start"]


def install() -> None:
    """Changes nothing until `start` is called. Call it before importing libraries."""
    for part in (amp, datasets, files, forwards, goals, loaders, seeds, signals, steps, streams, timing):
        part.install()


def start(chooser: points.Chooser, rank: int, step_time: float | None) -> None:
    points.chooser = chooser
    timing.start(step_time)
    seeds.start(rank)


def finish() -> None:
    streams.retract_endless()
    seeds.retract_unused()
    signals.finish()
