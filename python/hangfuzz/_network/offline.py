"""Puts experiment trackers and model hubs in their offline modes. What they write is in the sandbox."""

from __future__ import annotations

import os
from typing import Any

from .._base.events import Function, returning
from .._hooks import libraries
from .._rank import current

_TRACKERS = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",  # These three only save time.
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_SAVE_REQUIREMENTS": "false",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "offline",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
_HUBS = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_EVALUATE_OFFLINE": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "YOLO_OFFLINE": "1",
}
# These download in native code, where nothing can be recorded.
_NATIVE_DOWNLOADERS = {"HF_HUB_DISABLE_XET": "1", "HF_HUB_ENABLE_HF_TRANSFER": "0"}
_QUIETER_THAN_OFFLINE = ("disabled", "debug")
_LOCAL_STORE = "file:" + os.path.join(os.getcwd(), "mlruns")


def _start_disabled(proceed: Function, *args: Any, **kwargs: Any) -> Any:
    """Even offline it would start a helper process, which no snapshot can copy."""
    with current().off_the_record():
        run = proceed(*args, **{**kwargs, "mode": "disabled"})
        os.makedirs(run.dir, exist_ok=True)  # Scripts save their checkpoints there.
    return run


def _track_locally(proceed: Function, uri: Any) -> Any:
    return proceed(
        uri if uri is None or str(uri).startswith(("file:", "sqlite:", "/", ".")) else _LOCAL_STORE
    )


def set_variables(hubs_too: bool) -> None:
    for name, value in (_TRACKERS | (_HUBS if hubs_too else _NATIVE_DOWNLOADERS)).items():
        if os.environ.get(name) not in _QUIETER_THAN_OFFLINE:
            os.environ[name] = value
    os.environ["MLFLOW_TRACKING_URI"] = _LOCAL_STORE
    os.environ.setdefault("COMET_OFFLINE_DIRECTORY", os.path.join(os.getcwd(), ".cometml-runs"))


def install(hubs_too: bool) -> None:
    set_variables(hubs_too)
    libraries.WANDB_INIT.subscribe(_start_disabled)
    libraries.WANDB_LOGIN.redirect(returning(True))
    libraries.MLFLOW_ADDRESS.subscribe(_track_locally)
