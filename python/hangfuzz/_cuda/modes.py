"""The two modes through which torch shows us its calls.

The function mode sees what Python calls, and is always on. Torch turns it off inside each call, so
there every tensor is a plain CPU tensor. The operator mode sees what C++ calls too, and costs
several times more; it is on only where C++ acts alone (backward, DDP's reducer, tensor
subclasses), while values are pending or in use, in a graph's capture, and
when other code does the arithmetic.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from torch import _C
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .._base.events import Function
from .._hooks import threads
from . import arithmetic, pending, placement
from .host import Runner, UseWatcher, capturing, host
from .placement import MIXED, NO_TENSORS, UNKNOWN, call

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Handler = Callable[[Any, Args, Kwargs], Any]

_COLLECTIVE_NAMESPACES = frozenset(
    {"c10d", "_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "_dtensor"}
)
_READ_WITH_NO_OPERATOR = ("tolist", "__repr__")
_Operator = torch._ops.OpOverload
_CPU_KERNEL = _C.DispatchKeySet(_C.DispatchKey.CPU)


def forward(func: Any, args: Args, kwargs: Kwargs) -> Any:
    return func(*args, **kwargs)


class _Handlers(dict[Any, Handler]):
    """The handler of each torch function, chosen when the function is first called."""

    def __init__(self) -> None:
        self._choose: Callable[[Any], Handler] = lambda func: forward  # With no GPUs.

    def choose_by(self, choose: Callable[[Any], Handler]) -> None:
        self._choose = choose

    def __missing__(self, func: Any) -> Handler:
        handler = self[func] = self._choose(func)
        return handler


handlers = _Handlers()


class _FunctionMode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        kwargs = kwargs or {}
        watcher = host.use_watcher if host.use_watcher and host.use_watcher.may_object() else None
        if watcher and getattr(func, "__name__", "") in _READ_WITH_NO_OPERATOR:
            watcher.see(args[:1], ())
        if host.jobs or watcher:
            with seeing_operators():
                return handlers[func](func, args, kwargs)
        return handlers[func](func, args, kwargs)


class _OperatorMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._subclass_scope: ExitStack | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing is ever compiled, so spare each call the wrapper.

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        kwargs = kwargs or {}
        if self._subclass_scope is not None:
            scope, self._subclass_scope = self._subclass_scope, None
            _show_functions(scope)
            return NotImplemented
        with _C.DisableTorchFunction():
            graph = capturing.graph
            if (
                host.use_watcher
                and not graph
                and type(func) is _Operator
                and func.namespace == "aten"
                and not host.out_of_turn
            ):
                host.use_watcher.see(*pending.uses_of(func, args, kwargs))
            is_ordinary = not types and type(func) is _Operator
            if is_ordinary and func.is_view:
                return host.run_operator(func, args, kwargs)  # Half of all calls, and they need no more.
            in_charge = function_mode_is_on()  # Or a handler is, and will say where the results are.
            if is_ordinary and not (in_charge or host.jobs or graph):
                return host.run_operator(func, args, kwargs)
            place = placement.common_place(args)
            wrapped = False
            if place == MIXED:
                tensors = list(placement.tensors_in(args))
                place = placement.leading_place(tensors)
                wrapped = any(map(placement.is_wrapper, tensors))
            if not in_charge:
                place = UNKNOWN
            elif place >= 0:
                call.place = place
            elif place in (UNKNOWN, NO_TENSORS):
                place = call.place if call.place >= 0 else UNKNOWN

            if graph and not wrapped and func.namespace not in _COLLECTIVE_NAMESPACES:
                result = graph.run_operator(func, args, kwargs)
            elif not isinstance(func, _Operator):
                pending.settle(placement.tensors_in(args))
                result = func(*args, **kwargs)
            elif wrapped:
                result = self._run_subclass(func, args, kwargs)
            elif not (host.jobs or graph):
                result = host.run_operator(func, args, kwargs)
            elif func.namespace in _COLLECTIVE_NAMESPACES:
                with seeing_operators():  # These kernels copy their inputs before they send them.
                    result = func.redispatch(_CPU_KERNEL, *args, **kwargs)
            else:
                result = pending.run_or_defer(func, args, kwargs)
            placement.place_new(result, place)
        return result

    def _run_subclass(self, func: Any, args: Args, kwargs: Kwargs) -> Any:
        """Runs a subclass's own dispatch with both modes on, since it may name CUDA devices."""
        _C._push_on_torch_dispatch_stack(self)
        try:
            # The call must not be caught by the function mode, which would turn itself off. So
            # torch functions stay disabled until the call has come back to us.
            with _C._AutoDispatchBelowADInplaceOrView(), ExitStack() as self._subclass_scope:
                return func(*args, **kwargs)
        finally:
            self._subclass_scope = None
            _C._pop_torch_dispatch_stack(None)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.operator_mode = _OperatorMode()


_function_mode = _FunctionMode()
_per_thread = _PerThread()


def function_mode_is_on() -> bool:
    depth = _C._len_torch_function_stack()
    while depth:
        depth -= 1
        if _C._get_function_stack_at(depth) is _function_mode:
            return True
    return False


def _show_functions(scope: ExitStack) -> None:
    scope.enter_context(_C._EnableTorchFunction())
    if not function_mode_is_on():
        scope.enter_context(_function_mode)


class seeing_operators:
    """Turns the operator mode on, unless it is."""

    def __enter__(self) -> None:
        mode = _per_thread.operator_mode
        self._outer_place = call.place
        stack = range(_C._len_torch_dispatch_stack())
        self._pushed = not any(_C._get_dispatch_stack_at(i) is mode for i in stack)
        if self._pushed:
            _C._push_on_torch_dispatch_stack(mode)

    def __exit__(self, *error: object) -> None:
        call.place = self._outer_place
        if self._pushed:
            _C._pop_torch_dispatch_stack(None)


class active(ExitStack):
    """Shows the GPUs again, to users' code that is called from inside torch or `suspended`."""

    def __enter__(self) -> active:
        if host.shows_gpus:
            _show_functions(self)
            arithmetic.allow_modes(self)
        return self


class suspended:
    """Shows every tensor as the plain CPU tensor that it is. Nothing is checked or deferred."""

    def __enter__(self) -> None:
        self._functions: Any = _C.DisableTorchFunction()
        self._functions.__enter__()
        self._operators = _C._DisableTorchDispatch()
        self._operators.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._operators.__exit__(*error)
        self._functions.__exit__(*error)


def turn_on() -> None:
    """Turns the function mode on for good, in this thread and those started later."""
    host.shows_gpus = True
    if not function_mode_is_on():
        _C._push_on_torch_function_stack(_function_mode)


def watch_uses(watcher: UseWatcher | None) -> None:
    host.use_watcher = watcher
    if watcher and not host.shows_gpus and _C._len_torch_function_stack() == 0:
        _C._push_on_torch_function_stack(_function_mode)


def compute_with(runner: Runner) -> None:
    """Hands every operator to `runner` for good, with the modes off, in this thread and later ones."""
    host.run_operator, host.replaces_arithmetic = runner, True
    _C._push_on_torch_dispatch_stack(_per_thread.operator_mode)


def _run_thread(proceed: Function, thread: threading.Thread) -> None:
    with active(), seeing_operators() if host.replaces_arithmetic else nullcontext():
        proceed(thread)


def install() -> None:
    threads.RUN.subscribe(_run_thread)
