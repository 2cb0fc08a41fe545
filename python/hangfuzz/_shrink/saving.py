"""Where values leave torch's operators: lists, arrays, pickles and checkpoints.

`torch.save` and distributed checkpoints write a small file that restores the digests.
"""

from __future__ import annotations

import json
import os
import sys
import zipfile
from typing import Any

import torch
from torch import Tensor

from .. import _cuda
from .._base.events import Function
from .._cuda import pending, placement
from .._hooks import files, libraries, models
from . import error_attribution, storages, summaries, values

# A smaller file may be the run's own, which it could overwrite while it is mapped.
_LEAST_MAPPED_BYTES = 64 << 20


def _read_directly(proceed: Function, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    with _cuda.suspended():
        held = storages.holds(tensor)
        shape_only = storages.is_shape_only(tensor)
    if held is not None:
        error_attribution.note_read()
    if shape_only:
        pending.read_on_host([tensor])
        with _cuda.suspended():
            real = values.realised(tensor.detach()).requires_grad_(tensor.requires_grad)
        placement.set_place(real, placement.place_of(tensor))
        tensor = real
    return proceed(tensor, *args, **kwargs)


def rebuild(text: Tensor, shape: Any, stride: Any, dtype: torch.dtype, requires_grad: bool) -> Tensor:
    """Makes a shape-only tensor again, on the device to which its description was loaded."""
    with _cuda.suspended():
        if text.is_meta:
            return torch.empty_strided(shape, stride, dtype=dtype, device="meta", requires_grad=requires_grad)
        pieces = summaries.unpack(values.bytes_of(text).decode())
        tensor = storages.make(shape, stride, dtype, pieces[-1].end, pieces[0].summary)
        storages.write(tensor.as_strided((pieces[-1].end // dtype.itemsize,), (1,)), pieces)
        tensor.requires_grad_(requires_grad)
    placement.set_place(tensor, placement.place_of(text))
    return tensor


def _reduce(proceed: Function, tensor: Tensor, protocol: int) -> Any:
    """Saves a description of a shape-only tensor, and not gigabytes of zeros."""
    with _cuda.suspended():
        described = storages.is_shape_only(tensor) and tensor.numel() > 0
        storages.settle_as_shared(tensor)
    if not described:
        return proceed(tensor, protocol)
    pending.read_on_host([tensor])
    with _cuda.suspended():
        packed = summaries.pack(storages.pieces_of(tensor, storages.holds(tensor)))
        text = torch.frombuffer(bytearray(packed.encode()), dtype=torch.uint8).clone()
        layout = tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.requires_grad
    placement.set_place(text, placement.place_of(tensor))
    return rebuild, (text, *layout)


def _load(proceed: Function, f: Any, *args: Any, **kwargs: Any) -> Any:
    """Maps a real checkpoint, so that only the parts which are read take memory."""
    if kwargs.get("mmap") is None and isinstance(f, (str, os.PathLike)) and os.path.isfile(f):
        if os.path.getsize(f) >= _LEAST_MAPPED_BYTES and zipfile.is_zipfile(f) and not _is_scripted(f):
            f, kwargs["mmap"] = os.fspath(f), True
    return proceed(f, *args, **kwargs)


def _is_scripted(path: Any) -> bool:
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _save_safetensors(proceed: Function, tensors: Any, filename: Any, metadata: Any = None) -> None:
    """The format has no place for a description, so a large tensor leaves a hole, which reads as zeros."""
    with _cuda.suspended():
        has_holes = isinstance(tensors, dict) and any(map(_leaves_a_hole, tensors.values()))
    if not has_holes:
        proceed(tensors, filename, metadata)
        return
    pending.read_on_host(list(tensors.values()))
    names = {dtype: name for name, dtype in sys.modules["safetensors.torch"]._TYPES.items()}
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    with _cuda.suspended(), open(filename, "wb") as file:
        widest_first = sorted(tensors.items(), key=lambda item: -item[1].itemsize)  # So that each is aligned.
        end = 0
        for name, tensor in widest_first:
            start, end = end, end + tensor.nbytes
            header[name] = {"dtype": names[tensor.dtype], "shape": tensor.shape, "data_offsets": (start, end)}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        file.write(len(text).to_bytes(8, "little") + text)
        for _, tensor in widest_first:
            if _leaves_a_hole(tensor):
                file.seek(tensor.nbytes, os.SEEK_CUR)
            else:
                file.write(values.bytes_of(values.realised(tensor.detach()).contiguous()))
        file.truncate()


def _leaves_a_hole(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and storages.is_shape_only(tensor) and storages.is_large(tensor)


def install() -> None:
    libraries.SAVE_SAFETENSORS.subscribe(_save_safetensors)
    for hook in models.READ_VALUES:
        hook.subscribe(_read_directly)
    models.PICKLE_TENSOR.subscribe(_reduce)
    files.TORCH_LOAD.subscribe(_load)
    torch.serialization.add_safe_globals([rebuild])
