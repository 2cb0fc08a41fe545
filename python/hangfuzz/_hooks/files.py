"""The ways in which a script looks for, lists and reads files."""

from .registry import Hook

_RACES, _RESTARTS = "races on files", "finding the files that a restart reads"
_BOTH = f"{_RACES}, and {_RESTARTS}"

OPEN = Hook("builtins:open", f"unreadable samples, and {_RESTARTS}")
IO_OPEN = Hook("io:open", _RESTARTS)
# In some releases of Python a Path goes round the functions of `os`.
STATS = Hook("os:stat", _RESTARTS), Hook("pathlib:Path.stat", _RESTARTS)
LISTINGS = [
    Hook(name, _BOTH) for name in "os:listdir os:scandir pathlib:Path.iterdir pathlib:Path.glob".split()
]
DEEP_LISTING = Hook("pathlib:Path.rglob", _RESTARTS)
TESTS = [
    Hook(name, _RACES)
    for name in """os.path:exists os.path:isfile os.path:isdir os.path:getsize glob:glob glob:iglob
    pathlib:Path.exists pathlib:Path.is_file pathlib:Path.is_dir""".split()
]
TORCH_LOAD = Hook("torch:load", _RACES)
SOURCE_CODE = Hook("importlib.machinery:SourceFileLoader.get_code", "instrumenting the job's source")
