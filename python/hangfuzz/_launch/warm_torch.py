"""Does once, in the warm parent, what each rank would otherwise do for the first time."""

from __future__ import annotations

import contextlib

import torch
import torch.distributed.distributed_c10d as c10d
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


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
