"""The simulated process group and store."""

from .c10d import Groups
from .operations import GpuListener
from .timeout_risks import TimeoutRisks
from .work import Futures

__all__ = ["Futures", "GpuListener", "Groups", "TimeoutRisks"]
