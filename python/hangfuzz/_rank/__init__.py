"""A rank's state, the job's settings, and the wire to the engine. Importing this does not import torch."""

from .driver import Contents, Driver, Number, Point, named_for
from .job import Job, RankSpec
from .rank import Rank, current

__all__ = ["Contents", "Driver", "Job", "Number", "Point", "Rank", "RankSpec", "current", "named_for"]
