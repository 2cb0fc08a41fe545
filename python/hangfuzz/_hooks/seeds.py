"""Seeding random generators, and the entropy that unseeded ones start from."""

from .registry import Hook

_PURPOSE, _SURVEY = "making unseeded generators repeatable", "finding tests that follow the data"

SEED_INSTANCE = Hook("random:Random.seed", _PURPOSE)
RESEED_TORCH = Hook("torch:seed", _PURPOSE)
RANDOM_NAME = Hook("tempfile:_RandomNameSequence.__next__", "snapshots")
NUMPY_ENTROPY = Hook("numpy.random.bit_generator:randbits", _PURPOSE, lazy=True)
SEED_TORCH_GENERATOR = Hook("torch._C:Generator.manual_seed", _SURVEY)
NUMPY_GENERATOR = Hook("numpy.random:default_rng", _SURVEY, lazy=True)
NUMPY_LEGACY = Hook("numpy.random._mt19937:MT19937._legacy_seeding", _SURVEY, lazy=True, optional=True)
# By global generator.
SEED = {
    "random": Hook("random:seed", _PURPOSE),
    "torch": Hook("torch:manual_seed", _PURPOSE),
    "numpy": Hook("numpy.random:seed", _PURPOSE, lazy=True),
}
