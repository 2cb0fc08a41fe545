"""Does once, in the warm parent, what each rank would otherwise do for the first time."""

from __future__ import annotations

import contextlib
import ctypes
import re
from pathlib import Path

import torch
import torch.distributed.distributed_c10d as c10d
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

_MADV_COLLAPSE = 25
_HUGE_PAGE = 2 << 20
_HEAP = re.compile(r"^(\w+)-(\w+) rw-p 0+ 00:00 0 *(?:\[heap\])?$", re.MULTILINE)


def _train() -> None:
    """Torch builds its argument parsers, operator tables and wrappers on first use."""
    data = TensorDataset(torch.randn(4, 2), torch.zeros(4, dtype=torch.long))
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2)).to("cpu")
    optimizers = [
        kind(model.parameters(), lr=0.1, foreach=True) for kind in (torch.optim.SGD, torch.optim.AdamW)
    ]
    for inputs, labels in DataLoader(data, batch_size=2, sampler=DistributedSampler(data, 1, 0)):
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()


def warm_torch() -> None:
    """Call it once the real GPUs are hidden, and before anything is installed that counts steps."""
    for backend in ("gloo", "nccl"):
        with contextlib.suppress(Exception):  # A rank that names it meets the same error.
            c10d.BackendConfig(c10d.Backend(backend))  # Reads the metadata of every installed package.
    torch._dynamo.trace_rules.clear_lru_cache()
    # With such a device autograd would start a thread, and refuse to work after a fork.
    if not torch.xpu._is_compiled() and not torch.mtia._is_compiled():
        _train()


def gather_heap() -> None:
    """Moves this process's memory into huge pages, where Linux allows, so that a fork has less to copy."""
    advise = ctypes.CDLL(None).madvise
    for first, last in _HEAP.findall(Path("/proc/self/maps").read_text()):
        start = -(-int(first, 16) // _HUGE_PAGE) * _HUGE_PAGE
        for page in range(start, int(last, 16) - _HUGE_PAGE + 1, _HUGE_PAGE):
            advise(ctypes.c_void_p(page), ctypes.c_size_t(_HUGE_PAGE), _MADV_COLLAPSE)
