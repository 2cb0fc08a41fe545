"""Serves CPU versions of packages that need a GPU to be installed or to run."""

from __future__ import annotations

import importlib.metadata
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import torch

from .._base.ownership import is_users, users_frames
from . import flash_attention, unsupported

_FLASH_VERSION = "2.8.3"


class FusedAdam(torch.optim.AdamW):
    """Apex's. Its other options only choose among kernels, or scale an update."""

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)
        for settings in (self.defaults, *self.param_groups):
            settings["decoupled_weight_decay"] = adam_w_mode


def _from_flash(*names: str) -> dict[str, Any]:
    return {name: value for name, value in vars(flash_attention).items() if name.startswith(names)}


_MODULES: dict[str, dict[str, Any]] = {
    "flash_attn": {"__version__": _FLASH_VERSION, **_from_flash("flash_attn_")},
    "flash_attn.flash_attn_interface": _from_flash("flash_attn_"),
    "flash_attn.bert_padding": _from_flash("index_first_axis", "pad_input", "unpad_input"),
    "flash_attn.layers": {},
    "flash_attn.layers.rotary": _from_flash("apply_rotary_emb"),
    "apex": {},
    "apex.optimizers": {"FusedAdam": FusedAdam},
    "apex.normalization": {"FusedLayerNorm": torch.nn.LayerNorm, "FusedRMSNorm": torch.nn.RMSNorm},
}


class _FlashDistribution(importlib.metadata.Distribution):
    """Libraries look for the package's metadata before they import it."""

    def read_text(self, filename: str) -> str | None:
        texts = {
            "METADATA": f"Name: flash_attn\nVersion: {_FLASH_VERSION}\n",
            "top_level.txt": "flash_attn\n",
        }
        return texts.get(filename)

    def locate_file(self, path: Any) -> Any:
        raise FileNotFoundError(path)


def _imported_by_user() -> bool:
    frame = sys._getframe(2)
    while frame.f_back is not None and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is next(users_frames(), None)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        # A library that finds Apex expects all of it, and does well without.
        if name not in _MODULES or (name == "apex" and not _imported_by_user()):
            return None
        found = PathFinder.find_spec(name, path)
        if found is not None and found.origin and is_users[found.origin]:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def other_kernel(name: str) -> Any:
            """Libraries import more of these than they call."""
            if "flash_attn_" not in name or f"{module.__name__}.{name}" in _MODULES:
                raise AttributeError(f"{module.__name__}.{name} is not simulated")
            return unsupported.refusing(f"{module.__name__}.{name}")

        vars(module).update(_MODULES[module.__name__], __getattr__=other_kernel)

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        if getattr(context, "name", None) in (None, "flash_attn", "flash-attn"):
            yield _FlashDistribution()


def install() -> None:
    sys.meta_path.insert(0, _Finder())
