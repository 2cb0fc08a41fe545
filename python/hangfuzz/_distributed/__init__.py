"""The simulated process group and store."""

from .c10d import Groups
from .operations import GpuListener
from .rejections import is_refusal
from .timeout_risks import TimeoutRisks
from .work import Futures

__all__ = ["Futures", "GpuListener", "Groups", "TimeoutRisks", "is_refusal"]
