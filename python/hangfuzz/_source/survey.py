"""What can be read from the user's source files without running them."""

from __future__ import annotations

import ast
import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .._base.modules import files_below, module_files
from .._base.ownership import is_users
from .syntax import called, functions_of, guarding_statements, name_of, tree_of

STARTS_PROCESSES = frozenset(
    "spawn start_processes Process notebook_launcher debug_launcher ddp_spawn ddp_fork ddp_notebook".split()
)
_STARTS_PROGRAMS = re.compile(
    r"subprocess\b|os\.(system|popen|exec|spawn)|torch\.distributed\.(run|launch)|accelerate\.commands|deepspeed\.launcher"
)
_ORDERED_BY_HASH = frozenset({"set", "frozenset", "hash"})


@dataclass
class Survey:
    """Facts about a script and the modules of the user's that it imports."""

    # Modules, and the names taken from them, that are imported as the user's files load.
    libraries: list[tuple[str, list[str]]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    variables_set: set[str] = field(default_factory=set)
    variables_set_first: set[str] = field(default_factory=set)  # Before any library can have been imported.
    may_spawn: bool = False
    starts_programs: bool = False
    trains: bool = False
    uses_sets: bool = False
    variables_indexed: set[str] = field(default_factory=set)
    names_tested: set[str] = field(default_factory=set)  # Given to `in`, `get` or `getenv`, or in a list.

    @property
    def may_launch(self) -> bool:
        """Whether it is worth a try to see if the script starts a launcher, and is no rank itself."""
        return self.starts_programs and not self.trains

    @property
    def variables_read(self) -> set[str]:
        """The environment variables that the script may read, among other words."""
        return self.variables_indexed | self.names_tested

    @property
    def variables_required(self) -> set[str]:
        """The environment variables that the script reads without ever asking whether they are set."""
        return self.variables_indexed - self.names_tested


@functools.cache
def survey(script: str) -> Survey:
    files = [script]
    found = Survey(files=files, variables_set_first=_set_before_imports(script))
    for file in files:
        tree = tree_of(file)
        guarding_statements(file)  # Both are found now, so that no rank has to.
        functions_of(file)
        loaded_at_once = set(_outside_functions(tree))
        for node in ast.walk(tree):
            _note_facts(node, found)
            for module, names, paths in _imports(node, file):
                found.starts_programs |= any(
                    _STARTS_PROGRAMS.match(f"{module}.{name}") for name in names or [""]
                )
                own = [path for path in paths if path and is_users[path]]
                files.extend(path for path in dict.fromkeys(own) if path not in files)
                if any(paths) and not own and node in loaded_at_once:
                    found.libraries.append((module, names))
    return found


def _starts_processes(node: ast.AST) -> bool:
    """Whether it may. Only a trial shows what the script really starts."""
    if isinstance(node, ast.Constant):
        return (
            isinstance(node.value, str) and node.value.startswith("ddp_") and node.value in STARTS_PROCESSES
        )
    return isinstance(node, ast.Call) and called(node) in STARTS_PROCESSES


def _set_before_imports(script: str) -> set[str]:
    found = Survey()
    for statement in _outside_functions(tree_of(script)):
        modules = (module.partition(".")[0] for module, _, _ in _imports(statement, script))
        if not sys.stdlib_module_names.issuperset(modules):
            break
        if isinstance(statement, (ast.Assign, ast.Expr)):
            for node in ast.walk(statement):
                _note_facts(node, found)
    return found.variables_set


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield child
            yield from _outside_functions(child)


def _imports(node: ast.AST, file: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each module that a statement imports, the names that it takes, and the files that may run."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.name, [], module_files(alias.name)
    elif isinstance(node, ast.ImportFrom):
        names = [alias.name for alias in node.names]
        dotted = [".".join(filter(None, (node.module, name))) for name in names]
        if node.level == 0:
            yield node.module or "", names, [path for name in dotted for path in module_files(name)]
        elif is_users[os.path.dirname(file) + os.sep]:
            package = os.path.normpath(os.path.join(file, *[".."] * node.level))
            yield "", [], [path for name in dotted for path in files_below([package], name.split("."))]


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


def _note_facts(node: ast.AST, found: Survey) -> None:
    found.may_spawn |= _starts_processes(node)
    if isinstance(node, ast.Call):
        name = called(node)
        found.trains |= name in ("init_process_group", "backward")
        if isinstance(node.func, ast.Attribute):
            found.starts_programs |= bool(_STARTS_PROGRAMS.match(f"{name_of(node.func.value)}.{name}"))
        found.uses_sets |= name in _ORDERED_BY_HASH
        if name in ("get", "getenv"):
            found.names_tested.update(_texts(node.args[:1]))
        if isinstance(node.func, ast.Attribute) and name_of(node.func.value) == "environ" and name != "get":
            words = [getattr(part, "arg", None) or name_of(part) for part in ast.walk(node)]
            found.variables_set.update(filter(None, words))
    elif isinstance(node, ast.Subscript):
        if name_of(node.value) == "environ" and isinstance(node.slice, ast.Constant):
            is_set = isinstance(node.ctx, ast.Store)
            (found.variables_set if is_set else found.variables_indexed).add(str(node.slice.value))
    elif isinstance(node, ast.Compare):
        found.names_tested.update(_texts([node.left]))
    elif isinstance(node, (ast.Tuple, ast.List)):  # Such as the names to try, one after another.
        found.names_tested.update(_texts(node.elts))
    elif isinstance(node, (ast.Set, ast.SetComp)):
        found.uses_sets = True
    elif isinstance(node, ast.BinOp):  # Such as `metrics.keys() - skipped`.
        calls = [side.func for side in (node.left, node.right) if isinstance(side, ast.Call)]
        found.uses_sets |= any(name_of(call) in ("keys", "items") for call in calls)
