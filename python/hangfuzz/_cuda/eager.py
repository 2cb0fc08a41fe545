"""Makes torch.compile run its function eagerly."""

from __future__ import annotations

from typing import Any

from .._base.events import Function, returning
from .._hooks.registry import Hook
from .patching import intercept


def _compile(proceed: Function, model: Any = None, *, disable: bool = False, **_: Any) -> Any:
    # The real wrapper is kept, since scripts rely on `_orig_mod` and its state_dict keys.
    return proceed(model, backend="eager", disable=disable)


def run_compiled_code_eagerly() -> None:
    # The "force_eager" stance, in a form that a script's own set_stance cannot undo.
    Hook("torch._dynamo.eval_frame:_callback_from_stance", "simulated GPUs", lazy=True).replace(
        returning(None)
    )
    intercept("torch:compile", _compile)
