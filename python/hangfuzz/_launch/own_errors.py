"""Tells an error in hangfuzz's own code from one that it raises as torch would, or only passes on.

It goes by what our innermost frame was doing when the error arose.
"""

from __future__ import annotations

import ast
import ctypes
import dis
import functools
import linecache
from collections.abc import Iterator
from types import CodeType, FrameType, TracebackType

from .. import _cuda, _shrink
from .._base.failures import OwnError, chain_of
from .._base.ownership import OURS, is_users
from .._distributed import collectives, links
from .._hooks import registry

# These do an operator's work on the script's own arguments, so torch's checks there are the script's.
_STAND_INS = (*_cuda.__path__, *_shrink.__path__, collectives.__file__, links.__file__)
_TORCHS_CHECKS = (RuntimeError, ValueError, IndexError)
_CALLED_BY_TORCH = ("__torch_function__", "__torch_dispatch__")
_ITERATION = ("FOR_ITER", "GET_ITER", "SEND", "YIELD_FROM")
_RECURSION_FRAMES = 50


def own_error_in(error: BaseException) -> BaseException | None:
    """The error or one of its causes, if that is a bug in hangfuzz."""
    for link in chain_of(error):
        entries = list(_entries(link))
        we_caught_it = link is not error and bool(entries) and _is_ours(entries[0].tb_frame)
        if isinstance(link, Exception) and not we_caught_it and _is_own(link, entries):
            return link
    return None


def _entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(OURS)


def _is_own(error: Exception, entries: list[TracebackType]) -> bool:
    if isinstance(error, OwnError) or _is_missing_from_stand_in(error):
        return True
    # It strikes in whichever frame comes last, and ctypes keeps only its name.
    if isinstance(error, RecursionError) or (
        isinstance(error, ctypes.ArgumentError) and "RecursionError" in str(error)
    ):
        return all(_is_ours(entry.tb_frame) for entry in entries[-_RECURSION_FRAMES:])
    is_innermost = True
    for index, entry in reversed(list(enumerate(entries))):
        if is_users[entry.tb_frame.f_code.co_filename]:
            break
        if not _is_ours(entry.tb_frame):
            continue
        # Our own use of torch goes through the simulated GPUs too, which pass the error on to us.
        uses_torch = entry.tb_next is not None and entry.tb_next.tb_frame.f_code.co_name in _CALLED_BY_TORCH
        if (is_innermost or uses_torch) and not _passes_on(error, entry, _is_entered(entries[:index])):
            return True
        is_innermost = False
    return False


def _is_missing_from_stand_in(error: Exception) -> bool:
    """A simulated GPU's object that inherits nothing from the real one may lack what that has."""
    if not isinstance(error, AttributeError) or error.obj is None:
        return False
    bases = type(error.obj).__mro__[:-1]
    return bool(bases) and all(base.__module__.startswith(_cuda.__name__) for base in bases)


def _is_entered(callers: list[TracebackType]) -> bool:
    """Whether the next frame has its arguments straight from the script or a library."""
    frames = [entry.tb_frame for entry in callers if entry.tb_frame.f_code.co_filename != registry.__file__]
    return bool(frames) and not _is_ours(frames[-1])


def _passes_on(error: Exception, entry: TracebackType, is_entered: bool) -> bool:
    code = entry.tb_frame.f_code
    before = [each.opname for each in dis.get_instructions(code) if each.offset <= entry.tb_lasti]
    action = before[-1]
    if action == "RAISE_VARARGS":
        return not isinstance(error, AssertionError)
    if action in _ITERATION and entry.tb_next is not None:
        return True
    if code.co_filename.startswith(_STAND_INS) and isinstance(error, _TORCHS_CHECKS):
        return isinstance(error, RuntimeError) or "CALL" in action or entry.tb_next is not None
    nodes = _nodes_at(code.co_filename, entry.tb_lineno)
    if "CALL" not in action:
        return is_entered and isinstance(error, TypeError) and any(_is_argument(node, code) for node in nodes)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    if is_entered and any(_is_argument(given, code) for call in calls for given in call.args):
        return True
    return any(_forwards(call, code, went_further=entry.tb_next is not None) for call in calls)


@functools.cache
def _nodes_at(file: str, line: int) -> list[ast.expr]:
    tree = ast.parse("".join(linecache.getlines(file)))
    expressions = (node for node in ast.walk(tree) if isinstance(node, ast.expr))
    return [node for node in expressions if node.lineno <= line <= (node.end_lineno or 0)]


def _is_argument(node: ast.expr, code: CodeType) -> bool:
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return isinstance(node, ast.Name) and node.id in arguments


def _forwards(call: ast.Call, code: CodeType, went_further: bool) -> bool:
    """Whether it hands on arguments that it was given, or calls something that it was given."""
    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    unpacked = [given.value for given in call.args if isinstance(given, ast.Starred)]
    unpacked += [given.value for given in call.keywords if given.arg is None]
    if any(isinstance(value, ast.Name) and value.id in variables for value in unpacked):
        return True
    callee = call.func
    # A method counts only if it ran: the error is then from the code of an object that we hold.
    while went_further and isinstance(callee, ast.Attribute):
        callee = callee.value
    if not isinstance(callee, ast.Name):
        return False
    return callee.id in variables or callee.id == "next" or (went_further and callee.id in ("iter", "len"))
