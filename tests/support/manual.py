"""The fenced blocks of README.md and docs/.

A mark follows the language: `sh long` is run only by `make test-long`, and `sh needs=gpu`, or any other need,
is checked and not run. C++ without an #include is compiled as a loop's body, after the declarations in a
`<!-- given: ... -->` on the line before.
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from checkout import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(?:<!-- given: ([^\n]*) -->\n)? *```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    marks: list[str]
    text: str
    given: str  # Declarations that a fragment of C++ needs, and the reader does not.

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(*languages):
    found = []
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for match in FENCE.finditer(text):
            language, *marks = match[2].split() or ["text"]
            line = text.count("\n", 0, match.start(2)) + 1
            if not languages or language in languages:
                found.append(Block(page, line, language, marks, textwrap.dedent(match[3]), match[1] or ""))
    return found


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))
