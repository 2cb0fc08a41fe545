"""What the simulated GPUs cannot do. Such a run is inconclusive; the script is not at fault."""

from __future__ import annotations

import os
import re
from typing import Any, NoReturn

import torch

from . import listening
from .patching import Function, replace

_SIGNS = re.compile(
    r"NVIDIA driver|No CUDA GPUs are available|not compiled with CUDA|CUDA driver version"
    r"|no CUDA-capable device|not linked with support for cuda|without ATen_cuda library"
    r"|with arguments from the '(Sparse)?(CPU|CUDA)' backend|0 active drivers|libcuda\.so"
    r"|not implemented for '(Half|BFloat16|Float8\w+)'|is not simulated"
)


def reached_real_gpu(error: BaseException) -> bool:
    """Whether an error, or its cause, says that the script needed a real GPU or GPU-only kernel."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        if _SIGNS.search(str(link)):
            return True
        seen.append(link)
        link = link.__cause__ or link.__context__
    return False


def _refusing(feature: str) -> Function:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        cause = f"{feature} is not simulated"
        listening.listener.unsupported(cause)
        raise NotImplementedError(cause)

    return refuse


def install() -> None:
    # On seeing a GPU, Transformers would download CUDA kernels to replace a pretrained model's layers.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    capture = _refusing("CUDA graph capture")
    replace((torch.cuda.CUDAGraph,), __new__=capture)
    replace((torch.cuda, torch.cuda.graphs), make_graphed_callables=capture, graph_pool_handle=capture)
    replace((torch.cuda.ExternalStream,), __new__=_refusing("an external CUDA stream"))
