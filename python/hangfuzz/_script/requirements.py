"""What a script needs of its Python."""

from __future__ import annotations

import sys

from .failures import BadInput

_OLDEST_TORCH = (2, 7)


def import_torch() -> None:
    try:
        import torch
    except ImportError as error:
        raise BadInput(f"scripts need PyTorch, which {sys.executable} cannot import: {error}") from None
    version = tuple(int(part) for part in torch.__version__.split(".")[:2])
    if version < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise BadInput(
            f"hangfuzz needs PyTorch {oldest} or later, and {sys.executable} has {torch.__version__}"
        )
    if not torch.distributed.is_available():
        raise BadInput(f"the PyTorch of {sys.executable} was built without torch.distributed")
