"""Features in one process, on a rank that a test drives."""

import math

import pytest
import torch
from torch.optim import optimizer as optimizers

from hangfuzz._hooks import autograd
from hangfuzz._hooks.registry import HOOKS
from hangfuzz._rank import Driver, Job, Rank
from hangfuzz._truncate.step_limit import StepLimit
from hangfuzz._variations.overflows import Overflows


class Cut(Exception):
    pass


class Scripted(Driver):
    """`choices` maps a point's name and visit to a value."""

    def __init__(self, choices):
        self.choices, self.visits = choices, []

    def is_active(self):
        return True

    def choose(self, point, real, low, high, contents):
        self.visits.append(point.name)
        return self.choices.get((point.name, self.visits.count(point.name) - 1), real)

    def cut(self, what):
        raise Cut(what)


@pytest.fixture
def make_rank():
    def make(choices=(), **settings):
        rank = Rank(Job(**settings))
        rank.drive_by(Scripted(dict(choices)))
        autograd.count_steps(rank)
        return rank

    yield make
    optimizers._global_optimizer_post_hooks.clear()
    for hook in HOOKS.values():
        for subscriber in hook.subscribers:
            hook.unsubscribe(subscriber)
    Rank(Job())


def test_an_overflow_goes_into_the_gradients_of_the_chosen_step(make_rank):
    make_rank({("amp.overflow", 1): True}).part(Overflows)
    scaler, finite = torch.amp.GradScaler("cpu"), []
    for _ in range(3):
        weight = torch.ones(1, requires_grad=True)
        scaler.scale(weight.sum()).backward()
        finite.append(math.isfinite(weight.grad))
    assert finite == [True, False, True]


def backward(weight):
    weight.sum().backward()


def grad(weight):
    (weight.grad,) = torch.autograd.grad(weight.sum(), weight)


@pytest.mark.parametrize(
    ("step", "passes"),
    [
        ([backward], 3),
        ([backward, backward], 6),
        ([grad], 3),
        ([grad, grad, backward], 3),
        ([backward, grad], 3),
    ],
)
def test_steps_are_counted_however_gradients_are_taken(make_rank, step, passes):
    rank = make_rank(steps=3)
    rank.part(StepLimit)
    weight = torch.ones(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight])
    with pytest.raises(Cut, match="after 3 steps"):
        for _ in range(5):
            for take in step:
                take(weight)
            optimizer.step()
    assert (rank.steps.made, rank.steps.passes) == (3, passes)


def test_grad_alone_makes_steps_without_an_optimizer(make_rank):
    rank, weight = make_rank(), torch.ones(1, requires_grad=True)
    for _ in range(4):
        grad(weight)
    assert rank.steps.made == 4
