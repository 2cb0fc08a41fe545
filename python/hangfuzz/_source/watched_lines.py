"""Finds the lines on which hangs tend to turn: collectives, saves, evaluations and tests of the rank."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .survey import STARTS_PROCESSES
from .syntax import called, name_of

# A line that holds several is known by the earliest here.
_KINDS = _COLLECTIVE, _SAVE, _EVALUATION, _RANK_TEST = (
    "a collective",
    "a save",
    "an evaluation",
    "a test of the rank",
)
_COLLECTIVES = re.compile(
    r"(all_?reduce|all_?gather|reduce_scatter|all_to_all)\w*|(monitored_)?barrier|(batch_)?isend(_irecv)?|irecv"
    r"|(broadcast|gather|scatter|send|recv)_object(_list)?|new_(sub)?groups?|init_device_mesh|full_tensor"
    r"|wait_for_everyone|gather_for_metrics|pad_across_processes|(local_)?main_process_first"
    r"|summon_full_params|consolidate_state_dict|[gs]et_(model_|optimizer_)?state_dict"
)
# These are collectives only on the right object: `torch.gather` and `functools.reduce` are none.
_COMMON_NAMES = frozenset({"broadcast", "reduce", "gather", "scatter", "send", "recv"})
_COMMUNICATORS = re.compile(r"\w*(dist|distributed|accelerator|fabric|strategy|comm|group|pg)")
_SAVES = re.compile(
    r"_?(async_)?save(?!_for_|_hyperparameters|d)(_\w+)?|\w+_save|(write|store)_(checkpoint|ckpt)"
)
_EVALUATIONS = re.compile(
    r"_?((run|do)_)?(eval|evaluate|evaluation|validate|validation)(_(model|epoch|loop|step))?"
)
_RANKS = re.compile(
    r"((get|is|my)_)?((local|global|node|world|group|ddp|[dtpec]p)_)?rank(_?0|_zero|_id)?"
    r"|(\w*_)?process_index|(is_)?(\w+_)?(main|master)_process"
    r"|is_(main|master|chief|leader|primary)|is_\w*(global|process)_zero",
    re.IGNORECASE,
)


def _kind_of_call(call: ast.Call, from_distributed: set[str]) -> str | None:
    name = name_of(call.func)
    owner = name_of(call.func.value) if isinstance(call.func, ast.Attribute) else None
    communicates = name in from_distributed if owner is None else _COMMUNICATORS.fullmatch(owner)
    if _COLLECTIVES.fullmatch(name) or (name in _COMMON_NAMES and communicates):
        return _COLLECTIVE
    if _SAVES.fullmatch(name):
        return _SAVE
    is_built_in = name == "eval" and owner is None
    return _EVALUATION if _EVALUATIONS.fullmatch(name) and not is_built_in else None


def _in_ranks(node: ast.AST) -> Iterator[ast.AST]:
    """Leaves out what a launcher does after it has started the ranks, which it cannot report."""
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _in_ranks(child)
        if isinstance(child, (ast.Expr, ast.Assign)) and called(child.value) in STARTS_PROCESSES:
            return


def watched_expressions(tree: ast.Module) -> list[tuple[ast.expr, str]]:
    """At most one for each line, with what it holds."""
    nodes = list(_in_ranks(tree))
    imports = (
        node for node in nodes if isinstance(node, ast.ImportFrom) and "distributed" in str(node.module)
    )
    from_distributed = {alias.name for node in imports for alias in node.names}
    found: list[tuple[ast.expr, str]] = []
    for node in nodes:
        if isinstance(node, ast.Call) and (kind := _kind_of_call(node, from_distributed)):
            found.append((node, kind))
        elif isinstance(node, (ast.If, ast.IfExp, ast.While)):
            if any(_RANKS.fullmatch(name_of(part)) for part in ast.walk(node.test)):
                found.append((node.test, _RANK_TEST))
    found.sort(key=lambda entry: _KINDS.index(entry[1]), reverse=True)
    return list({expression.lineno: (expression, kind) for expression, kind in found}.values())
