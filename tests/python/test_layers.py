"""The rules of the package that import-linter cannot see, and its two ends of the wire."""

import ast
import re

import pytest
from checkout import ROOT

PACKAGE = ROOT / "python/hangfuzz"
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}


def imported(tree, is_wanted):
    """The names that a file binds by importing from the packages that are wanted."""
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            source = "." * getattr(node, "level", 0) + (getattr(node, "module", None) or alias.name)
            if is_wanted(source):
                yield alias.asname or alias.name.partition(".")[0]


def changed(tree):
    """The line and first name of each `a.b = ...` and `setattr(a, ...)`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            owner = node.value
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("setattr", "delattr"):
            owner = node.args[0]
        else:
            continue
        yield node.lineno, ast.unparse(owner).partition(".")[0]


def test_no_module_has_a_variable_that_is_assigned_again():
    assert [path for path, tree in TREES.items() if any(type(n) is ast.Global for n in ast.walk(tree))] == []


def test_no_module_assigns_to_anothers_variable():
    modules = {path.stem for path in TREES} | {path.parent.name for path in TREES}
    for path, tree in TREES.items():
        own = set(imported(tree, lambda source: source.startswith("."))) & modules
        own -= {"host"} if path.parts[0] == "_cuda" else set()  # An object, named as its module is.
        assert [(path, line) for line, name in changed(tree) if name in own] == []


def test_only_hooks_and_cuda_patch_torch():
    for path, tree in TREES.items():
        if path.parts[0] not in ("_hooks", "_cuda"):
            torchs = set(imported(tree, lambda source: source.startswith("torch")))
            assert [(path, line) for line, name in changed(tree) if name in torchs] == []
            assert not torchs or not set(imported(tree, lambda source: source.endswith("patching"))), path
            assert "Hook(" not in (PACKAGE / path).read_text(), path


def test_both_ends_of_the_wire_have_the_same_verbs():
    wire = (PACKAGE / "_rank/wire.py").read_text()
    spoken = {*re.findall(r'\b_\w+\("([\w.]+)"', wire), *re.findall(r'^[A-Z_]+ = "([\w.]+)"', wire, re.M)}
    table = (ROOT / "script/verbs.cpp").read_text()
    heard = {*re.findall(r'^ +\{"([\w.]+)",', table, re.M), *re.findall(r'verbs::\w+ = "([\w.]+)"', table)}
    assert spoken | {"resume"} == heard and len(heard) > 50  # That one ends an interruption.


@pytest.mark.parametrize(
    "source", ["import torch\ntorch.load = None", "from torch import nn\nsetattr(nn.A, 'b', 1)"]
)
def test_a_patch_is_noticed(source):
    tree = ast.parse(source)
    assert {name for _, name in changed(tree)} == set(imported(tree, lambda name: name.startswith("torch")))
