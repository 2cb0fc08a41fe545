"""How Python shows errors and ends, and what a library asks of the process as it loads."""

from .registry import Hook

_ERRORS, _WARMING = "showing errors that a job swallows", "importing libraries once for all ranks"

# `print_exc`, `format_exc` and `logging` go through these.
SHOW_ERROR = [Hook(f"traceback:{name}", _ERRORS) for name in ("print_exception", "format_exception")]
UNCAUGHT_ERROR = Hook("threading:excepthook", _ERRORS), Hook("sys:unraisablehook", _ERRORS)
EXIT_AT_ONCE = Hook("os:_exit", "ending a rank at os._exit")
AT_EXIT = Hook("atexit:register", _WARMING)
READ_VARIABLE = Hook("os:_Environ.__getitem__", _WARMING)
COUNT_GPUS = Hook("torch.cuda:device_count", f"simulated GPUs, and {_WARMING}")
ITERATE_SETS = [
    Hook(f"builtins:{kind}.__iter__", "varying the order of sets", optional=True)
    for kind in ("set", "frozenset")
]
