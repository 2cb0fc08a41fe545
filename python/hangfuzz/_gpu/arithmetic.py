"""Lets other code do the arithmetic of torch's operators, beneath all that the simulated GPUs do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import _C
from torch.utils._python_dispatch import TorchDispatchMode

Runner = Callable[[Any, Any, dict[str, Any]], Any]


def _by_torch(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return op(*args, **kwargs)


run: Runner = _by_torch
is_replaced = False
out_of_turn = 0  # Above zero while operators are rehearsed or replayed, and not where the script calls them.


def replace(runner: Runner) -> None:
    """`runner(op, args, kwargs)` is to be called with the modes off."""
    global run, is_replaced
    run, is_replaced = runner, True


class _Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with _C.DisableTorchFunction():
            return run(func, args, kwargs or {})


_mode = _Mode()  # type: ignore[no-untyped-call]


class inner_operators:
    """For a runner that calls an operator which is made of others: those come back to it."""

    def __enter__(self) -> None:
        _C._push_on_torch_dispatch_stack(_mode)

    def __exit__(self, *error: object) -> None:
        _C._pop_torch_dispatch_stack(None)


@contextmanager
def alone() -> Iterator[None]:
    """Operators are computed, but no other mode sees them."""
    global out_of_turn
    with ExitStack() as scope:
        if is_replaced:
            for _ in range(_C._len_torch_dispatch_stack()):
                scope.callback(_C._push_on_torch_dispatch_stack, _C._pop_torch_dispatch_stack(None))
            for key in (_C.DispatchKey.Python, _C.DispatchKey.PythonTLSSnapshot):
                scope.enter_context(_C._SetExcludeDispatchKeyGuard(key, False))
            scope.enter_context(inner_operators())
        else:
            scope.enter_context(_C._DisableTorchDispatch())
        out_of_turn += 1
        try:
            yield
        finally:
            out_of_turn -= 1
