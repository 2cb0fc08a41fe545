"""Commands that copy files to another machine. After the first run, `true` is run in their place."""

from __future__ import annotations

import os
import re
import shlex
from typing import Any

from .._base.events import Function
from .._hooks.processes import POPEN, SYSTEM
from .._rank import current
from .connections import Connections
from .exchanges import Exchanges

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
    current().part(Connections).note("this upload is made by the first run alone")
    return not current().part(Exchanges).is_first_run()


def _start_process(proceed: Function, process: Any, args: Any, *rest: Any, **options: Any) -> None:
    proceed(process, ["true"] if _is_left_out(args) else args, *rest, **options)


def install() -> None:
    POPEN.subscribe(_start_process)
    SYSTEM.subscribe(lambda proceed, command: 0 if _is_left_out(command) else proceed(command))
