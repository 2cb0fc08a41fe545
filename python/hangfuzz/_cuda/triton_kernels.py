"""Triton. Code that asks for it is told that it is absent, and so uses its own PyTorch fallback.

It can still be imported, and a kernel that is launched all the same runs in Triton's interpreter. If that
cannot run it, the tensors that it stores to get made-up values.
"""

from __future__ import annotations

import ast
import functools
import importlib
import math
from typing import Any

import torch
from torch import Tensor

from .._base.events import Chain, Function, returning
from .._base.failures import summary_of
from .._base.ownership import is_jobs, library_of
from .._hooks.registry import Hook, calling_frame, wrapper_of
from .._source.syntax import called
from . import graphs, modes, pending, unknown_kernels
from .patching import intercept

_JIT = "triton.runtime.jit:JITFunction"
_AUTOTUNER = "triton.runtime.autotuner:Autotuner"
_TAKES_NO_TIME = returning([0.0] * 3)  # So the first configuration is chosen.
_MAX_PROGRAMS = 4096  # The interpreter runs them one by one, in Python.


def _job_is_asking() -> bool:
    file = frame.f_code.co_filename if (frame := calling_frame()) else ""
    return is_jobs(file) and library_of(file) != "triton"


def _find_spec(proceed: Function, name: str, *args: Any, **kwargs: Any) -> Any:
    return None if name == "triton" and _job_is_asking() else proceed(name, *args, **kwargs)


def _deny(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    return not _job_is_asking() and proceed(*args, **kwargs)


def _deny_drivers(backends: dict[str, Any]) -> dict[str, Any]:
    """Older releases load a driver's module by its path, where no hook sees it."""
    for backend in backends.values():
        chain = Chain(backend.driver.is_active)
        chain.subscribe(_deny)
        backend.driver.is_active = staticmethod(wrapper_of(backend.driver.is_active, chain))
    return backends


def _make_autotuner(proceed: Function, *args: Any, **kwargs: Any) -> None:
    """Older releases would ask the driver for its timer now."""
    proceed(*args, **{**kwargs, "do_bench": _TAKES_NO_TIME})


@functools.cache
def _interpreted(function: Function) -> Any:
    return importlib.import_module("triton.runtime.interpreter").InterpretedFunction(function)


def _call(proceed: Function, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """One kernel's call of another."""
    return _interpreted(kernel.fn)(*args, **kwargs)


def _interpret(kernel: Any, grid: tuple[int, ...], given: dict[str, Any]) -> None:
    # The interpreter would compute with the bits of a bfloat16 as an integer.
    widened: dict[int, tuple[Tensor, Tensor]] = {}

    def widen(value: Any) -> Any:
        if not isinstance(value, Tensor) or value.dtype != torch.bfloat16:
            return value
        if (key := value.untyped_storage()._cdata) not in widened:
            whole = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage())
            widened[key] = whole, whole.float()
        return widened[key][1].as_strided(value.shape, value.stride(), value.storage_offset())

    with modes.suspended():
        _interpreted(kernel.fn).run(grid=grid, warmup=False, **{name: widen(given[name]) for name in given})
        for whole, wide in widened.values():
            whole.copy_(wide)


def _names_in(code: ast.AST) -> set[str]:
    """Without those whose values it only loads."""
    if isinstance(code, ast.Call) and called(code) == "load":
        return set()
    return (
        {code.id} if isinstance(code, ast.Name) else set().union(*map(_names_in, ast.iter_child_nodes(code)))
    )


@functools.cache
def _stored_through(kernel: Any) -> set[str]:
    """The names from which a kernel computes the addresses that it stores to."""
    nodes, names = list(ast.walk(kernel.parse())), set()
    for node in nodes:
        if not isinstance(node, ast.Call):
            continue
        if called(node).startswith(("store", "atomic_")):  # Of `tl`, or a descriptor's method.
            names |= _names_in(node.func).union(*map(_names_in, node.args[:1]))
        elif hasattr(inner := kernel.fn.__globals__.get(called(node)), "arg_names"):
            passed = {
                **dict(zip(inner.arg_names, node.args, strict=False)),
                **{k.arg: k.value for k in node.keywords},
            }
            names.update(*(_names_in(passed[name]) for name in _stored_through(inner) & passed.keys()))
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    for _ in assignments:
        for node in assignments:
            if any(names & _names_in(target) for target in node.targets):
                names |= _names_in(node.value)
    return names


def _run(kernel: Any, grid: tuple[int, ...], given: dict[str, Any]) -> None:
    tensors: dict[str, Any] = {name: value for name, value in given.items() if isinstance(value, Tensor)}
    pending.settle_for_writing(tensors.values())
    if not all(isinstance(t.untyped_storage().hangfuzz_holds, float | None) for t in tensors.values()):
        why = " on shape-only tensors"
    elif math.prod(grid) > _MAX_PROGRAMS:
        why = " at this size"
    else:
        try:
            _interpret(kernel, grid, given)
            return
        except Exception as error:
            why = f" ({summary_of(error)})"
    outputs = [tensor for name, tensor in tensors.items() if name in _stored_through(kernel)]
    with pending.plain():
        unknown_kernels.make_up(f"the Triton kernel {kernel.__name__}", list(tensors.values()), outputs, why)


def _launch(proceed: Function, kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    if not warmup:
        given = dict(zip(kernel.arg_names, args, strict=False), **kwargs)
        grid = tuple(map(int, grid(given) if callable(grid) else grid))
        graphs.now_or_on_replay(functools.partial(_run, kernel, grid), given)


def install() -> None:
    intercept("importlib.util:find_spec", _find_spec)
    for name in ("has_triton", "has_triton_package"):
        intercept(f"torch.utils._triton:{name}", _deny)
    Hook("triton.backends:backends", "simulated GPUs", lazy=True).replace_by(_deny_drivers)
    intercept(f"{_JIT}.run", _launch, lazy=True)
    intercept(f"{_JIT}.__call__", _call, lazy=True)
    intercept(f"{_AUTOTUNER}.__init__", _make_autotuner, lazy=True)
    intercept(f"{_AUTOTUNER}._bench", _TAKES_NO_TIME, lazy=True)
