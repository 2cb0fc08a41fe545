"""Races on files: another rank may get ahead just before the script looks at one."""

from __future__ import annotations

import glob
import os
import pathlib
from typing import Any

import torch

from .._script.built_ins import replace_built_in
from .._script.ownership import called_by_user, entered_by_user
from .._script.patching import Function, wrap
from . import points

_LOOKS_BEFORE_POLLING = 100
_MOST_RACES = 1000  # A data set may look for each of its files.

_last_look: object = None
_repeats = 0
_races = 0


def _race(function: Function, args: tuple[Any, ...]) -> None:
    global _last_look, _repeats, _races
    look = function, str(args[:1]), points.chooser.calls
    _last_look, _repeats = look, _repeats + 1 if look == _last_look else 0
    _races += 1
    polling = _repeats >= _LOOKS_BEFORE_POLLING
    if polling or _races <= _MOST_RACES:
        points.chooser.race(polling)


def _look(original: Function, *args: Any, **kwargs: Any) -> Any:
    if points.is_active() and called_by_user(depth=2):  # This package looks at files too.
        _race(original, args)
    return original(*args, **kwargs)


def _load(original: Function, *args: Any, **kwargs: Any) -> Any:
    if points.is_active() and entered_by_user():
        _race(original, args)
    return original(*args, **kwargs)


def install() -> None:
    for owner, names in (
        (os.path, "exists isfile isdir getsize"),
        (os, "listdir scandir"),
        (glob, "glob iglob"),
        (pathlib.Path, "exists is_file is_dir iterdir glob"),
    ):
        for name in names.split():
            wrap(owner, name, _look)
    wrap(torch, "load", _load)
    for name in ("listdir", "scandir"):
        replace_built_in(os, name, getattr(os, name))
        os.supports_fd.add(getattr(os, name))
