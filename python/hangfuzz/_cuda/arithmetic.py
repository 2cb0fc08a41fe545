"""Lets other code do the arithmetic of torch's operators, beneath all that the simulated GPUs do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import _C
from torch.utils._python_dispatch import TorchDispatchMode

from .host import host


class _Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with _C.DisableTorchFunction():
            return host.run_operator(func, args, kwargs or {})


_mode = _Mode()  # type: ignore[no-untyped-call]


class inner_operators:
    """For a runner that calls an operator which is made of others: those come back to it."""

    def __enter__(self) -> None:
        _C._push_on_torch_dispatch_stack(_mode)

    def __exit__(self, *error: object) -> None:
        _C._pop_torch_dispatch_stack(None)


def allow_modes(scope: ExitStack) -> None:
    """Undoes `_DisableTorchDispatch` for the scope."""
    for key in (_C.DispatchKey.Python, _C.DispatchKey.PythonTLSSnapshot):
        scope.enter_context(_C._SetExcludeDispatchKeyGuard(key, False))


@contextmanager
def alone() -> Iterator[None]:
    """Operators are computed, but no other mode sees them."""
    with ExitStack() as scope:
        for _ in range(_C._len_torch_dispatch_stack()):
            scope.callback(_C._push_on_torch_dispatch_stack, _C._pop_torch_dispatch_stack(None))
        if host.replaces_arithmetic:
            allow_modes(scope)
            scope.enter_context(inner_operators())
        else:
            scope.enter_context(_C._DisableTorchDispatch())
        host.out_of_turn += 1
        try:
            yield
        finally:
            host.out_of_turn -= 1
