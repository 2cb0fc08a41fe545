"""The `hangfuzz` command: the C++ program, told to run scripts with this Python."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from pathlib import Path


def program() -> Path:
    """A wheel holds the program. A checkout has it in its build folder."""
    package = Path(__file__).resolve().parent
    for path in (package / "bin/hangfuzz", package.parents[1] / "build/bin/hangfuzz"):
        if path.is_file():
            return path
    raise FileNotFoundError(
        f"the hangfuzz program is missing from {package}: reinstall it, or run `make setup`"
    )


def environment() -> dict[str, str]:
    return {"HANGFUZZ_PYTHON": sys.executable, **os.environ}


def main() -> None:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By Python, and the program would inherit that.
        signal.signal(ignored, signal.SIG_DFL)
    # Reports print commands that begin with this.
    is_path = os.path.basename(sys.argv[0]) == "hangfuzz" and shutil.which("hangfuzz") != sys.argv[0]
    try:
        os.execve(program(), [sys.argv[0] if is_path else "hangfuzz", *sys.argv[1:]], environment())
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    main()
