"""Random generators on the simulated GPUs.

As on hardware, a GPU draws from a stream of its own, so dropout on one rank does not move that
rank's host generator; and its state is a seed and an offset, which DTensor edits.
"""

from __future__ import annotations

import functools
import random
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .._hooks.registry import Hook
from . import devices
from .host import host
from .patching import replace, supply

_STATE = struct.Struct("<QQ")
_UINT64 = 2**64
_OFFSET_STEP = 4
_HostGenerator = torch._C.Generator


def _fresh_seed() -> int:
    return random.Random().getrandbits(48)  # In a rank, an unseeded `Random` is the same in every run.


class GpuGenerator(_HostGenerator):
    def __new__(cls, index: int, seed: int | None = 67280421310721, offset: int = 0) -> GpuGenerator:
        return super().__new__(cls)

    def __init__(self, index: int, seed: int | None = 67280421310721, offset: int = 0) -> None:
        self._index, self._offset = index, offset
        if seed is not None:
            self._seed = seed

    @functools.cached_property
    def _seed(self) -> int:
        return _fresh_seed()

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return torch.device("cuda", self._index)

    def manual_seed(self, seed: int) -> GpuGenerator:
        self._seed, self._offset = int(seed) % _UINT64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(_fresh_seed())._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> GpuGenerator:
        self._offset = int(offset)
        return self

    def get_state(self) -> torch.Tensor:
        state = _STATE.pack(self._seed, self._offset)
        return torch.tensor(list(state), dtype=torch.uint8, device="cpu")

    def set_state(self, new_state: torch.Tensor) -> GpuGenerator:
        if new_state.dtype != torch.uint8 or new_state.is_cuda:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if new_state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(bytes(new_state.tolist()))
        return self

    def clone_state(self) -> GpuGenerator:
        return GpuGenerator(self._index, self._seed, self._offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return GpuGenerator, (self._index, self._seed, self._offset)

    def next_seed(self) -> int:
        """The seed of the host generator that makes the next operation's numbers."""
        self._offset += _OFFSET_STEP
        return hash((self._seed, self._offset)) % _UINT64


class _DefaultGenerators:
    """Stands for torch's tuple of them, whose length is not known until CUDA is first used."""

    def __getitem__(self, index: int) -> Any:
        if index not in host.generators:
            host.generators[index] = GpuGenerator(index, None)
        return host.generators[index]

    def __len__(self) -> int:
        return devices.device_count()

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


_DEFAULTS = _DefaultGenerators()


@contextmanager
def drawing_on(index: int, generator: object) -> Iterator[None]:
    """Makes the host's kernels draw from a GPU's generator: the given one, or its default."""
    if isinstance(generator, GpuGenerator):
        _HostGenerator.manual_seed(generator, generator.next_seed())
        yield
        return
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(_DEFAULTS[index].next_seed())
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


@contextmanager
def drawing_from_seed(seed: int) -> Iterator[None]:
    """All default generators start from this seed, and are put back afterwards."""
    state, gpus = torch.default_generator.get_state(), host.generators
    torch.default_generator.manual_seed(seed)
    host.generators = gpus | {index: GpuGenerator(index, seed) for index in range(host.node_size)}
    try:
        yield
    finally:
        torch.default_generator.set_state(state)
        host.generators = gpus


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _HostGenerator)

    def __call__(cls, device: Any = "cpu") -> Any:
        if cls is not Generator:
            return super().__call__(device)
        index = devices.gpu_named(device)
        return _HostGenerator(device) if index is None else GpuGenerator(index)


class Generator(_HostGenerator, metaclass=_AnyGenerator):
    """Takes the place of torch.Generator, whose constructor would reach for the driver."""


def install() -> None:
    replace("torch:", Generator=Generator)
    replace("torch.cuda:", default_generators=_DEFAULTS)
    supply(torch._C, _accelerator_getDefaultGenerator=_DEFAULTS.__getitem__)
    # Newer releases route DTensor's random operators through one that would find a CPU tensor and refuse it.
    router = Hook("torch.distributed.tensor._dispatch:run_dtensor_rng_op", "simulated GPUs", since=(2, 16))
    router.replace_by(lambda operator: operator.py_kernels[torch._C.DispatchKey.CUDA])
