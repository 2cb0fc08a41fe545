"""Where the checkout and its programs are. HANGFUZZ_BUILD names another build folder."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HANGFUZZ_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
PROGRAM = BIN / "hangfuzz"
