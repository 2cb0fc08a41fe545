"""Makes torch.compile run its function eagerly."""

from __future__ import annotations

from typing import Any

import torch

from .._script.patching import Function, define, returning, wrap


def _compile(original: Function, model: Any = None, *, disable: bool = False, **_: Any) -> Any:
    # The real wrapper is kept, since scripts rely on `_orig_mod` and its state_dict keys.
    return original(model, backend="eager", disable=disable)


def run_compiled_code_eagerly() -> None:
    from torch._dynamo import eval_frame

    # The "force_eager" stance, in a form that a script's own set_stance cannot undo.
    define(eval_frame, _callback_from_stance=returning(None))
    wrap(torch, "compile", _compile)
