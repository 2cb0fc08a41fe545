"""Keeps the tags that we put on storages for as long as their tensors live.

In older releases of torch, the garbage collector empties a storage's Python object when it finds that in a
dead cycle, although a tensor still uses it. `torch.save` and `torch.load` leave such cycles.
"""

from __future__ import annotations

import ctypes
import sys

import torch

from .patching import supply

_hide_from_collector = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


def _set(storage: object, name: str, value: object) -> None:
    _hide_from_collector(storage)
    object.__setattr__(storage, name, value)


def _tensors_hold_their_storages() -> bool:
    """With a reference that the collector can count."""
    tensor = torch.empty(1)
    storage, unheld = tensor.untyped_storage(), torch.UntypedStorage(1)
    return sys.getrefcount(storage) > sys.getrefcount(unheld)


def install() -> None:
    if not _tensors_hold_their_storages():
        supply(torch.UntypedStorage, __setattr__=_set)
