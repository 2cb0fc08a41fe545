"""What the simulated GPUs cannot do. Such a run is inconclusive; the script is not at fault."""

from __future__ import annotations

import os
import re
from typing import Any, NoReturn

from .._base.events import Function
from .._base.failures import chain_of
from .._hooks.registry import Hook
from .._rank import current
from .patching import intercept, replace

_SIGNS = re.compile(
    r"NVIDIA driver|No CUDA GPUs are available|not compiled with CUDA|CUDA driver version"
    r"|no CUDA-capable device|not linked with support for cuda|without ATen_cuda library"
    r"|with arguments from the '(Sparse)?(CPU|CUDA)' backend|0 active drivers|libcuda\.so"
    r"|not implemented for '(Half|BFloat16|Float8\w+)'|is not simulated"
    r"|must be (a CUDA tensor|on CUDA)|is_cuda\(\)|CUDA_HOME|libcudart\.so"
    r"|requires (the latest version of )?bitsandbytes|FlashAttention\d has been toggled on"
)

# Packages of GPU kernels. A machine with no GPU is not expected to have them.
_GPU_PACKAGES = re.compile(
    r"(apex|amp_C|bitsandbytes|causal_conv1d|cupy|deep_ep|deep_gemm|flash_attn\w*|flashinfer|grouped_gemm"
    r"|liger_kernel|mamba_ssm|transformer_engine\w*|triton|xformers|\w+_cuda)(\.|$)"
)


def _is_sign(error: BaseException) -> bool:
    missing = error.name if isinstance(error, ImportError) else None
    if isinstance(error, ImportError) and re.search(r"\btriton\b", str(error.msg), re.IGNORECASE):
        return True  # A library has been told that it is absent, and has no fallback.
    return bool(_SIGNS.search(str(error)) or _GPU_PACKAGES.match(missing or ""))


def reached_real_gpu(error: BaseException) -> bool:
    """Whether an error, or its cause, says that the script needed a real GPU or GPU-only kernel."""
    return any(map(_is_sign, chain_of(error)))


def refuse(feature: str) -> NoReturn:
    current().driver.unsupported(f"{feature} is not simulated")


def refusing(feature: str) -> Function:
    return lambda *args, **kwargs: refuse(feature)


def _build_extension(proceed: Function, name: str, *args: Any, **kwargs: Any) -> Any:
    """The error is left for the script to catch, since many then fall back on plain PyTorch."""
    files = args[0] if args else kwargs.get("sources", ())
    cuda_sources = args[1] if args[1:] and proceed.__name__ == "load_inline" else kwargs.get("cuda_sources")
    has_cuda_file = any(str(file).endswith(".cu") for file in (files if isinstance(files, list) else [files]))
    if cuda_sources or has_cuda_file or kwargs.get("with_cuda"):
        raise RuntimeError(f"the CUDA extension {name} is not simulated")
    return proceed(name, *args, **kwargs)


class _BitsAndBytesLibrary:
    """Its kernels, whose names begin with a c, would be handed host addresses."""

    def __init__(self, library: object) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        is_kernel = name.startswith(("c", "get_context")) and name != "compiled_with_cuda"
        return refusing(f"bitsandbytes' kernel {name}") if is_kernel else getattr(self._library, name)


def install() -> None:
    # On seeing a GPU, Transformers would download CUDA kernels to replace a pretrained model's layers.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    replace("torch.cuda:ExternalStream.", __new__=refusing("an external CUDA stream"))
    for name in ("load", "load_inline"):
        intercept(f"torch.utils.cpp_extension:{name}", _build_extension, lazy=True)
    Hook("bitsandbytes.cextension:lib", "refusing GPU kernels", lazy=True).replace_by(_BitsAndBytesLibrary)
