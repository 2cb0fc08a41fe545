"""Free memory and disk space."""

from .registry import Hook

_PURPOSE = "finding tests of free memory and disk"

MEMORY = Hook("psutil:virtual_memory", _PURPOSE, lazy=True)
DISK = Hook("os:statvfs", _PURPOSE)
GPU_MEMORY = [
    Hook(f"torch.cuda.memory:{name}", _PURPOSE, also_in=("torch.cuda",))
    for name in """mem_get_info memory_allocated max_memory_allocated memory_reserved
    max_memory_reserved""".split()
]
