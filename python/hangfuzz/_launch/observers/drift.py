"""What tells replicas that drift apart by design, as in local SGD, from those that must always be equal.

If they differ at some step of the plain run, they are compared only in runs whose last step makes the same
calls as its last step did, since those include the averaging.
"""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence

from torch import Tensor

from ... import _cuda
from ..._base.batches import is_plain
from ..._rank.payloads import Call
from ..._shrink.digests import digest_of
from ..._shrink.storages import is_shape_only

_SAMPLED_VALUES = 256


def _sample(parameter: Tensor) -> Tensor:
    local: Tensor = getattr(parameter, "_local_tensor", parameter)
    is_dense = is_plain(local) and local.is_contiguous() and local.untyped_storage().nbytes() > 0
    return local.detach().view(-1)[:_SAMPLED_VALUES] if is_dense and not is_shape_only(local) else local


class Drift:
    def __init__(self) -> None:
        self.history: Counter[int] = Counter()  # By optimizer: a digest of its parameters at each step.
        self.latest = 0  # A digest of all optimizers' parameters, as the last step began.
        self._calls: Counter[tuple[int, str, int]] = Counter()  # Since the last step began.

    def note_calls(self, calls: Sequence[Call]) -> None:
        # The sizes of other calls may follow the data, as those of gathered objects do.
        self._calls.update((call.group, call.op, call.count * (call.reduction != "none")) for call in calls)

    def begin_step(self, parameters_by_optimizer: Mapping[int, Sequence[Tensor]]) -> None:
        self._calls.clear()
        self.latest = 0
        with _cuda.suspended():
            for optimizer, parameters in parameters_by_optimizer.items():
                # A few values stand for the rest, or each step would read the whole model.
                trained = [parameter for parameter in parameters if parameter.requires_grad] or parameters
                sampled = [*trained[:1], *trained[-2:]]
                if not any(map(_cuda.is_pending, sampled)):
                    digest = digest_of(map(_sample, sampled))
                    self.history[optimizer] = zlib.crc32(str(digest).encode(), self.history[optimizer])
                    self.latest ^= digest

    def last_calls(self) -> int:
        return zlib.crc32(repr(sorted(self._calls.items())).encode())
