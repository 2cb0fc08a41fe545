"""What the simulated GPUs cannot do. Such a run is inconclusive; the script is not at fault."""

from __future__ import annotations

import os
import re
from typing import Any, NoReturn

import torch

from .._script.failures import chain_of
from .._script.importing import after_import
from .._script.patching import Function, define, replace, wrap
from . import listening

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
    return bool(_SIGNS.search(str(error)) or _GPU_PACKAGES.match(missing or ""))


def reached_real_gpu(error: BaseException) -> bool:
    """Whether an error, or its cause, says that the script needed a real GPU or GPU-only kernel."""
    return any(map(_is_sign, chain_of(error)))


def refuse(feature: str) -> NoReturn:
    cause = f"{feature} is not simulated"
    listening.listener.unsupported(cause)
    raise NotImplementedError(cause)


def refusing(feature: str) -> Function:
    return lambda *args, **kwargs: refuse(feature)


def _launch(kernel: Any, grid: object) -> Function:
    while hasattr(kernel, "fn"):  # Autotuners and heuristics wrap it.
        kernel = kernel.fn
    return refusing(f"the Triton kernel {kernel.__name__}")


def _build_extension(original: Function, name: str, *args: Any, **kwargs: Any) -> Any:
    """The error is left for the script to catch, since many then fall back on plain PyTorch."""
    files = args[0] if args else kwargs.get("sources", ())
    cuda_sources = args[1] if args[1:] and original.__name__ == "load_inline" else kwargs.get("cuda_sources")
    has_cuda_file = any(str(file).endswith(".cu") for file in (files if isinstance(files, list) else [files]))
    if cuda_sources or has_cuda_file or kwargs.get("with_cuda"):
        raise RuntimeError(f"the CUDA extension {name} is not simulated")
    return original(name, *args, **kwargs)


def _patch_extensions(module: Any) -> None:
    for name in ("load", "load_inline"):
        wrap(module, name, _build_extension)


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
    capture = refusing("CUDA graph capture")
    replace((torch.cuda.CUDAGraph,), __new__=capture)
    replace((torch.cuda, torch.cuda.graphs), make_graphed_callables=capture, graph_pool_handle=capture)
    replace((torch.cuda.ExternalStream,), __new__=refusing("an external CUDA stream"))
    after_import("triton.runtime.jit", lambda jit: define(jit.KernelInterface, __getitem__=_launch))
    after_import("torch.utils.cpp_extension", _patch_extensions)
    after_import(
        "bitsandbytes.cextension", lambda module: define(module, lib=_BitsAndBytesLibrary(module.lib))
    )
