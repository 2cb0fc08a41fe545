"""What a data loader can deliver: less, an error, or a batch of samples that are all alike."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from torch import Tensor
from torch.utils.data import IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .._gpu.patching import Function, wrap
from .._script.ownership import is_users
from . import handlers, points
from .contents import fingerprint, is_plain, map_tensors
from .points import Point

UNREADABLE = Point("sample.unreadable", "sample", "rank {rank} cannot read its data at attempt {occurrence}")
UNIFORM = Point(
    "batch.uniform",
    "routing",
    "all samples of rank {rank}'s batch {occurrence} are alike, so they take the same branch",
    "a batch can hold samples of one kind only",
)
_FIRST_SAMPLE, _LAST_SAMPLE, _ONE_TOKEN = 1, 2, 3

passes = 0  # Over any loader.
_streams: dict[Point, bool] = {}  # Whether each has been seen to end by itself.
_fetching: FrameType | None = None


def maybe_uniform(batch: Any, contents: Callable[[], str]) -> Any:
    how = points.choose(UNIFORM, 0, 0, _ONE_TOKEN, contents)

    def repeat(tensor: Tensor) -> Tensor:
        if not is_plain(tensor) or tensor.dim() == 0 or tensor.numel() == 0 or tensor.requires_grad:
            return tensor
        sample = tensor[-1:] if how == _LAST_SAMPLE else tensor[:1]
        if how == _ONE_TOKEN and tensor.dim() >= (3 if tensor.is_floating_point() else 2):
            sample = sample[:, :1]
        return sample.expand(tensor.shape).contiguous()

    return map_tensors(repeat, batch) if how else batch


def _end_of(dataset: object) -> Point | None:
    """The point at which a stream ends early, if it can."""
    if not isinstance(dataset, IterableDataset) or hasattr(dataset, "__len__"):
        return None
    # A library's wrapper round a stream is there to deal it out evenly.
    source = getattr(type(dataset).__iter__, "__code__", None)
    wraps = any(isinstance(part, IterableDataset) for part in getattr(dataset, "__dict__", {}).values())
    if wraps and not (source and is_users[source.co_filename]):
        return None
    name = type(dataset).__name__
    story = f"rank {{rank}}'s {name} ends early, after {{occurrence}} batches in all"
    return Point(f"stream.end:{name}", "stream", story, f"{name} can end early on one rank")


def _next_batch(original: Function, iterator: Any) -> Any:
    global passes, _fetching
    if not points.is_active():
        return original(iterator)
    if iterator._num_yielded == 0:
        passes += 1
        iterator._hangfuzz_ended = False
    if getattr(iterator, "_hangfuzz_ended", False):
        raise StopIteration
    end, calls = _end_of(iterator._dataset), points.chooser.calls
    outer, _fetching = _fetching, sys._getframe()
    try:
        batch = original(iterator)
    except StopIteration:
        if end is not None and points.chooser.calls == calls:
            _streams[end] = True
        raise
    finally:
        _fetching = outer

    contents = fingerprint(batch)
    # A stream that talks to the other ranks may be agreeing with them on its end.
    if end is not None and points.chooser.calls == calls:
        _streams.setdefault(end, False)
        if points.happens(end, contents):
            iterator._hangfuzz_ended = _streams[end] = True
            raise StopIteration
    if handlers.would_survive(OSError) and points.happens(UNREADABLE):
        raise _read_error()
    return maybe_uniform(batch, contents)


def _read_error() -> OSError:
    return OSError(5, "Input/output error (injected by hangfuzz)")


def _open(original: Function, *args: Any, **kwargs: Any) -> Any:
    if _fetching is not None and handlers.would_survive(OSError, _fetching) and points.happens(UNREADABLE):
        raise _read_error()
    return original(*args, **kwargs)


def retract_endless_streams() -> None:
    """The script stopped reading these before their end, so for all we know they have none."""
    for point, has_ended in _streams.items():
        if not has_ended:
            points.chooser.retract(point)


def install() -> None:
    wrap(_BaseDataLoaderIter, "__next__", _next_batch)
    wrap(builtins, "open", _open)
    vars(builtins)["open"] = staticmethod(builtins.open)
