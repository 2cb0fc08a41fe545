"""Fails on an include that the table in docs/architecture.md forbids. Usage: check_includes.py [CHECKOUT]

The build refuses most of them by itself, but not a relative path, nor a link that a folder should not have.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROW = re.compile(r"^\| `(\w+)/` \|.*\|([\w, ]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
# What the build exposes under another name than its folder's.
EXPOSED = {"hangfuzz.hpp": "loop", "gtest.hpp": "cli"}
MAY_INCLUDE_ALL = ("tests", "bench", "examples")


def read_table(root: Path) -> dict[str, set[str]]:
    rows = ROW.findall((root / "docs/architecture.md").read_text(encoding="utf-8"))
    folders = {folder for folder, _ in rows}
    return {
        folder: folders if allowed.strip() == "all" else {folder, *allowed.replace(",", " ").split()}
        for folder, allowed in rows
    }


def folder_of(included: str, source: Path, root: Path) -> str | None:
    """None for a header of another project."""
    beside = Path(os.path.normpath(source.parent / included))
    if beside.is_file() and beside.is_relative_to(root):
        return beside.relative_to(root).parts[0]
    first, *rest = Path(os.path.normpath(included)).parts
    if first == "hangfuzz" and rest:
        return EXPOSED.get(rest[0], rest[0])
    return first if (root / included).is_file() else None


def violations(root: Path) -> Iterator[str]:
    table = read_table(root)
    for folder in sorted(path.name for path in root.iterdir() if path.is_dir()):
        if folder in MAY_INCLUDE_ALL or re.match(r"\.|build($|-)", folder):
            continue
        for source in sorted((root / folder).rglob("*.[ch]pp")):
            if folder not in table:
                yield f"{folder}/ has C++ code, and no row in the table"
                break
            for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
                match = INCLUDE.match(line)
                if match and (used := folder_of(match[1], source, root)) and used not in table[folder]:
                    yield f"{source.relative_to(root)}:{number}: {folder}/ may not include {used}/"


def main() -> int:
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
    found = list(violations(root.resolve()))
    if found:
        print(*found, "See the table in docs/architecture.md.", sep="\n", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
