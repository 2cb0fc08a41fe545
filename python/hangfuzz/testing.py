"""Fuzzing from a test."""

from __future__ import annotations

import inspect
import os
import subprocess
from collections.abc import Callable, Iterable, Sequence

Target = str | os.PathLike[str] | Callable[..., object] | Sequence[str]

_BAD_INPUT = 2


def assert_no_findings(
    target: Target,
    *arguments: str,
    ranks: int | Iterable[int] | None = None,
    backend: str | None = None,
    runs: int | None = None,
    options: Iterable[str] = (),
) -> None:
    """Fuzzes a script, a function or a launch line, and fails unless the verdict is `ok`.

    A launch line is a list of words. A function must be at the top level of its file. It is called on each
    rank, with `(rank, world_size)` if it has parameters. The default group is made for it, unless it calls
    `init_process_group` itself. `options` are more words for `hangfuzz fuzz`, and what is not given comes
    from pyproject.toml. The AssertionError holds the report, with the command that replays each finding.
    Bad input raises ValueError.
    """
    from .__main__ import environment, program

    __tracebackhide__ = True
    # A test is a whole campaign, even if srun or torchrun has started it.
    words = ["hangfuzz", "fuzz", "--shard", "0/1", *options]
    counts = None if ranks is None else ",".join(map(str, [ranks] if isinstance(ranks, int) else ranks))
    for option, value in (("-n", counts), ("--backend", backend), ("--runs", runs)):
        words += [] if value is None else [option, str(value)]
    done = subprocess.run(
        [*words, *_words_for(target), *arguments],
        executable=program(),
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    if done.returncode == _BAD_INPUT:
        raise ValueError(done.stderr.strip().removeprefix("error: "))
    if done.returncode != 0:
        raise AssertionError("\n" + (done.stdout or done.stderr))


def _words_for(target: Target) -> list[str]:
    if isinstance(target, (str, os.PathLike)) or callable(target):
        return [_name_of(target)]
    return ["--", *map(str, target)]


def _name_of(target: str | os.PathLike[str] | Callable[..., object]) -> str:
    if not callable(target):
        return os.path.join(".", os.path.relpath(target))
    if not inspect.isfunction(target) or not target.__qualname__.isidentifier():
        raise ValueError(
            f"each rank must be able to import {target!r}: define it at the top level of its file"
        )
    return f"{_name_of(inspect.getfile(inspect.unwrap(target)))}::{target.__name__}"
