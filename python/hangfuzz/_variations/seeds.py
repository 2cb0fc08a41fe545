"""Generators that the script does not seed. Each real process gets its own, and so does each rank."""

from __future__ import annotations

import contextlib
import functools
import pickle
import random
import sys
from typing import Any

import torch

from .._base.events import Function
from .._hooks import seeds
from .._rank import Point, Rank

SEED = Point(
    "random.seed", "random", "rank {rank}'s unseeded generators start from other states (seed {value})"
)

_MAX_SEED = 1 << 30


class Seeds:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._entropy: random.Random | None = None
        self._seeded: set[str] = set()  # The global generators that the script has seeded itself.
        self._first_states: dict[str, object] = {}  # Of the others, while none has been drawn from.
        with contextlib.suppress(ImportError):
            import numpy.random  # noqa: F401  Loaded later, it would have seeded itself.
        seeds.SEED_INSTANCE.subscribe(self._seed_instance)
        seeds.RESEED_TORCH.subscribe(self._reseed_torch)
        seeds.NUMPY_ENTROPY.subscribe(self._random_bits)
        for generator, hook in seeds.SEED.items():
            hook.subscribe(functools.partial(self._note_seeding, generator))
        rank.started.subscribe(self._start)
        rank.ending.subscribe(self._retract_unused)

    def seed_unseeded(self, number: int, variation: int = 0) -> None:
        self._entropy = entropy = random.Random(f"{number} {variation}")
        seeded = self._seeded.copy()
        if "random" not in seeded:
            random.seed(entropy.getrandbits(64))
        if "torch" not in seeded:
            torch.default_generator.manual_seed(entropy.getrandbits(63))
        if "numpy" not in seeded and "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed(entropy.getrandbits(32))
        self._seeded = seeded

    def _state_of(self, generator: str) -> object:
        if generator == "torch":
            return torch.default_generator.get_state().tolist()
        if generator == "numpy":
            return pickle.dumps(sys.modules["numpy.random"].get_state(legacy=False))
        return self._entropy.getstate() if generator == "entropy" and self._entropy else random.getstate()

    def _start(self, number: int) -> None:
        self.seed_unseeded(number, self._rank.choose(SEED, 0, 0, _MAX_SEED))
        generators = {"entropy", "random", "torch"} | ({"numpy"} if "numpy.random" in sys.modules else set())
        self._first_states = {generator: self._state_of(generator) for generator in generators - self._seeded}

    def _retract_unused(self) -> None:
        """A run with another seed would be the same run, and could not even start from a snapshot."""
        states, self._first_states = self._first_states, {}
        if states and all(state == self._state_of(generator) for generator, state in states.items()):
            self._rank.driver.retract(SEED, if_all_do=True)

    def _note_seeding(self, generator: str, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self._entropy is not None:
            self._seeded.add(generator)
            states = self._first_states
            if generator in states and states.pop(generator) != self._state_of(generator):
                states.clear()
        return proceed(*args, **kwargs)

    def _seed_instance(
        self, proceed: Function, generator: Any, a: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        is_drawn = a is None and not self._rank.engine.is_being_copied  # A fork reseeds `random`.
        seed = self._entropy.getrandbits(128) if is_drawn and self._entropy else a
        return proceed(generator, seed, *args, **kwargs)

    def _random_bits(self, proceed: Function, bits: int) -> Any:
        return proceed(bits) if self._entropy is None else self._entropy.getrandbits(bits)

    def _reseed_torch(self, proceed: Function) -> Any:
        if self._entropy is None:
            return proceed()
        return torch.manual_seed(self._entropy.getrandbits(63)).initial_seed()
