"""Finds hangs in distributed training on a CPU.

Public: `vary`, and `assert_no_findings` for tests. Importing this package does not import torch.
"""

from ._user_points import vary
from .testing import assert_no_findings

__all__ = ["assert_no_findings", "vary"]
