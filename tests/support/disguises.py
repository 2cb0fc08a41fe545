"""Changes to a script that must change no verdict."""

import ast
import itertools
import keyword
import re
import string


def _short_names():
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))


def rename_variables(script):
    """To a, b, c and so on. Those that other code may know by name stay."""
    tree = ast.parse(script.read_text())
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    parameters = [node for node in nodes if isinstance(node, ast.arg)]
    variables = {name.id for name in names if isinstance(name.ctx, ast.Store)} | {p.arg for p in parameters}
    kept = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    kept |= {getattr(node, "asname", None) or getattr(node, "name", None) for node in nodes}
    kept |= {name for node in nodes for name in getattr(node, "names", ()) if isinstance(name, str)}
    for member in (part for node in nodes if isinstance(node, ast.ClassDef) for part in node.body):
        signature = member.args if isinstance(member, ast.FunctionDef) else member
        kept |= {getattr(node, "arg", None) or getattr(node, "id", None) for node in ast.walk(signature)}
    taken = kept | variables | {name.id for name in names} | set(keyword.kwlist)
    new = dict(zip(sorted(variables - kept), (n for n in _short_names() if n not in taken), strict=False))
    for name in names:
        name.id = new.get(name.id, name.id)
    for parameter in parameters:
        parameter.arg = new.get(parameter.arg, parameter.arg)
    script.write_text(ast.unparse(tree))


def install_as_library(script):
    """Leaves a script that only starts it. Returns the folder for PYTHONPATH."""
    packages = script.parent / "site-packages"
    packages.mkdir()
    code = script.read_text()
    for module in script.parent.glob("*.py"):
        module.rename(packages / ("installed_job.py" if module == script else module.name))
    code, has_main = re.subn(r"if __name__ == .__main__.:", "def disguised_main():", code)
    (packages / "installed_job.py").write_text(code)
    script.write_text("import installed_job\n" + "installed_job.disguised_main()\n" * has_main)
    return packages
