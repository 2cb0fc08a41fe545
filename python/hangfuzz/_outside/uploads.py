"""Commands that copy files to another machine. After the first run, `true` is run in their place."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from typing import Any

from .._script.built_ins import replace_built_in
from .._script.patching import Function, wrap
from . import connections, exchanges

_COPIERS = frozenset("aws azcopy gcloud gsutil mc rclone rsync s3cmd s5cmd scp".split())
_UPLOAD_WORDS = {"curl": ("-T", "--upload-file"), "hf": ("upload",), "huggingface-cli": ("upload",)}
_REMOTE = re.compile(r"[\w.@+-]+:")  # As in s3://bucket, and user@host:path.


def is_upload(command: object) -> bool:
    if isinstance(command, str):
        try:
            words = shlex.split(command)
        except ValueError:
            return False
        if re.search(r"&&|\|\||[;\n]", command):  # The rest of it may be needed.
            return False
    else:
        words = [str(word) for word in command] if isinstance(command, (list, tuple)) else []
    program = os.path.basename(words[0]) if words else ""
    if program in _COPIERS:
        # It goes to a remote place, which is named after the local one.
        local = next((index for index, word in enumerate(words[1:], 1) if os.path.exists(word)), len(words))
        return any(_REMOTE.match(word) for word in words[local + 1 :])
    return any(word in _UPLOAD_WORDS.get(program, ()) for word in words)


def _is_left_out(command: object) -> bool:
    if not is_upload(command):
        return False
    connections.note("this upload is made by the first run alone")
    return not exchanges.is_first_run()


def _start_process(original: Function, process: Any, args: Any, *rest: Any, **options: Any) -> None:
    original(process, ["true"] if _is_left_out(args) else args, *rest, **options)


def install() -> None:
    system = os.system
    wrap(subprocess.Popen, "__init__", _start_process)
    replace_built_in(os, "system", lambda command: 0 if _is_left_out(command) else system(command))
