"""What a script needs of its Python."""

from __future__ import annotations

import sys

from .failures import BadInput

_OLDEST_TORCH = (2, 7)
_NEWEST_TESTED_TORCH = (2, 16)


def torch_release() -> tuple[int, ...]:
    return tuple(int(part) for part in sys.modules["torch"].__version__.split(".")[:2])


def untested_torch_note() -> str | None:
    if torch_release() <= _NEWEST_TESTED_TORCH:
        return None
    installed, tested = sys.modules["torch"].__version__, ".".join(map(str, _NEWEST_TESTED_TORCH))
    return f"PyTorch {installed} is newer than {tested}, the newest that hangfuzz was tested with"


def import_torch() -> None:
    try:
        import torch
    except ImportError as error:
        raise BadInput(f"scripts need PyTorch, which {sys.executable} cannot import: {error}") from None
    if torch_release() < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise BadInput(
            f"hangfuzz needs PyTorch {oldest} or later, and {sys.executable} has {torch.__version__}"
        )
    if not torch.distributed.is_available():
        raise BadInput(f"the PyTorch of {sys.executable} was built without torch.distributed")
