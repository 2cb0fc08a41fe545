"""The rank's one count of its training."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .._base.events import Event


class Steps:
    """Counts backward passes, and the optimizer steps that each take one or more of them.

    `autograd.grad` makes a pass only in a script that has never called `backward`. Elsewhere it is a part of
    the loss, such as a gradient penalty.
    """

    def __init__(self) -> None:
        self.passes = 0
        self.before_pass: Event[[]] = Event()
        self.before_step: Event[[]] = Event()  # At a step's first pass.
        self.pass_counted: Event[[]] = Event()
        self.after_step: Event[[]] = Event()
        self._ended = 0
        self.has_optimizer = self._has_called_backward = self._grad_began_step = False
        # By an optimizer's first parameter, which outlives an optimizer that is made anew.
        self._updates: Counter[int] = Counter()
        self._passes_at_update: dict[int, int] = {}
        self._made_at_last_pass = -1

    @property
    def made(self) -> int:
        """Optimizer steps, or backward passes where there is no optimizer."""
        return max(self._updates.values(), default=0) if self.has_optimizer else self.passes

    def note_optimizer(self) -> None:
        self.has_optimizer = True

    def note_gradients(self, accumulates: bool) -> None:
        """`backward` accumulates them, and `autograd.grad` does not."""
        is_counted = self._grad_began_step or (self._has_called_backward and not accumulates)
        self._has_called_backward |= accumulates
        self._grad_began_step = self.has_optimizer and not self._has_called_backward
        if is_counted:
            return
        self.before_pass.emit()
        if self.made != self._made_at_last_pass:
            self._made_at_last_pass = self.made
            self.before_step.emit()
        self.passes += 1
        self.pass_counted.emit()

    def note_end(self) -> None:
        """Call it wherever a step may have ended."""
        if self.made != self._ended:
            self._ended = self.made
            self.after_step.emit()

    def note_update(self, optimizer: Any) -> None:
        """A scaler, a wrapper and the optimizer inside it make one step between them."""
        self._grad_began_step = False
        key = id(next((part for group in optimizer.param_groups for part in group["params"]), None))
        if self._passes_at_update.get(key, 0) != self.passes:
            self._passes_at_update[key] = self.passes
            self._updates[key] += 1
