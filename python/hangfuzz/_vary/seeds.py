"""Generators that the script does not seed. Each real process gets its own, and so does each rank."""

from __future__ import annotations

import pickle
import random
import sys
from typing import Any

import torch

from .._script.patching import Function, wrap
from . import points
from .points import Point

SEED = Point(
    "random.seed", "random", "rank {rank}'s unseeded generators start from other states (seed {value})"
)
_MOST_SEEDS = 1 << 30

_entropy: random.Random | None = None
_seeded: set[str] = set()  # The global generators that the script has seeded itself.
_first_states: dict[str, object] = {}  # Of those that it has not, while none has been drawn from.


def _state_of(generator: str) -> object:
    if generator == "torch":
        return torch.default_generator.get_state().tolist()
    if generator == "numpy":
        state = sys.modules["numpy.random"].get_state(legacy=False)
        return pickle.dumps(state)
    return _entropy.getstate() if generator == "entropy" and _entropy else random.getstate()


def _note_draws(generator: str) -> None:
    if generator in _first_states and _first_states.pop(generator) != _state_of(generator):
        _first_states.clear()


def seed_unseeded(rank: int, variation: int = 0) -> None:
    global _entropy
    _entropy = random.Random(f"{rank} {variation}")
    seeded = _seeded.copy()
    if "random" not in seeded:
        random.seed(_entropy.getrandbits(64))
    if "torch" not in seeded:
        torch.default_generator.manual_seed(_entropy.getrandbits(63))
    if "numpy" not in seeded and "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(_entropy.getrandbits(32))
    _seeded.intersection_update(seeded)


def start(rank: int) -> None:
    seed_unseeded(rank, points.choose(SEED, 0, 0, _MOST_SEEDS))
    generators = {"entropy", "random", "torch"} | ({"numpy"} if "numpy.random" in sys.modules else set())
    _first_states.update({generator: _state_of(generator) for generator in generators - _seeded})


def retract_unused() -> None:
    """A run with another seed would be the same run, and could not even start from a snapshot."""
    if _first_states and all(state == _state_of(generator) for generator, state in _first_states.items()):
        points.chooser.retract(SEED, if_all_do=True)
    _first_states.clear()


def _note_seeding(owner: object, name: str, generator: str) -> None:
    def seed(original: Function, *args: Any, **kwargs: Any) -> Any:
        if _entropy is not None:
            _seeded.add(generator)
            _note_draws(generator)
        return original(*args, **kwargs)

    wrap(owner, name, seed)


def _seed_instance(original: Function, generator: Any, a: Any = None, *args: Any, **kwargs: Any) -> Any:
    return original(generator, _entropy.getrandbits(128) if a is None and _entropy else a, *args, **kwargs)


def _random_bits(original: Function, bits: int) -> Any:
    return original(bits) if _entropy is None else _entropy.getrandbits(bits)


def _seed_torch(original: Function) -> Any:
    return original() if _entropy is None else torch.manual_seed(_entropy.getrandbits(63)).initial_seed()


def install() -> None:
    wrap(random.Random, "seed", _seed_instance)
    wrap(torch, "seed", _seed_torch)
    _note_seeding(random, "seed", "random")
    _note_seeding(torch, "manual_seed", "torch")
    try:
        import numpy.random
    except ImportError:
        return
    wrap(numpy.random.bit_generator, "randbits", _random_bits)
    _note_seeding(numpy.random, "seed", "numpy")
