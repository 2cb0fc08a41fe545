"""Modules, tensors and their storages."""

from .registry import Hook

_SHAPE_ONLY = "shape-only tensors"

CALL_MODULE = Hook("torch.nn:Module.__call__", "varying forward passes")
LOOK_UP_ATTRIBUTE = Hook("torch.nn:Module.__getattr__", "noticing a direct call of `forward`")
LOAD_STATE_DICT = Hook("torch.nn:Module.load_state_dict", "comparing replicas")
TRUNCATED_NORMAL = Hook("torch.nn.init:_no_grad_trunc_normal_", _SHAPE_ONLY)
READ_VALUES = Hook("torch:Tensor.tolist", _SHAPE_ONLY), Hook("torch:Tensor.numpy", _SHAPE_ONLY)
PICKLE_TENSOR = Hook("torch:Tensor._reduce_ex_internal", _SHAPE_ONLY)
RESIZE_STORAGE = Hook("torch:UntypedStorage.resize_", f"simulated GPUs, and {_SHAPE_ONLY}")
STORAGE_SIZES = [Hook(f"torch:UntypedStorage.{name}", _SHAPE_ONLY) for name in ("nbytes", "size")]
HASHES = [
    Hook(f"torch.nn:{kind}.__hash__", "varying the order of sets", optional=True)
    for kind in ("Module", "Parameter")
]
