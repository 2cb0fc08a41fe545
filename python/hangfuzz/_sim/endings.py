"""Says what the error that ended a rank amounts to: a finding, bad input, or a gap in hangfuzz."""

from __future__ import annotations

import traceback
from typing import NoReturn

import torch.distributed as dist

from .. import _gpu, _length, _outside, _size
from .._script.blame import own_error_in
from .._script.failures import chain_of, own_failure, summary_of, traceback_of
from .._script.ownership import is_users
from .._vary import datasets
from . import c10d, console, engine, restart, sites
from .status_page import page

# What DDP and FSDP say when the ranks have not done the same.
_DISAGREEMENTS = (
    "Expected to have finished reduction",
    "DDP expects same model across all ranks",
    "appears not to match",
    "Your training graph has changed",
    "Forward order differs across ranks",
)
# What torch says when C++ goes round our process group to look for a real back end.
_BYPASSES = ("No backend type associated with device type", "Could not find the default backend type")
_ARGPARSE_STATUS = 2


def _is_disagreement(error: BaseException) -> bool:
    return isinstance(error, dist.DistError) or any(text in str(error) for text in _DISAGREEMENTS)


def end_if_own_error(error: BaseException) -> None:
    if (own := own_error_in(error)) is not None:
        engine.unsupported(own_failure(own), sites.describe_error(error))


def reject_if_bad_input(error: BaseException) -> None:
    if isinstance(error, (ImportError, SyntaxError)) and not _gpu.reached_real_gpu(error):
        engine.reject(f"the script cannot be loaded:\n{traceback_of(error)}")
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        site = sites.describe_error(error)
        engine.leave("error", "memory", f"{site.file}:{site.line}")
    if isinstance(error, SystemExit) and error.code == _ARGPARSE_STATUS and not c10d.initialised:
        frames = traceback.extract_tb(error.__traceback__)
        if not is_users[frames[-1].filename]:
            complaint = frames[-1].name == "exit" and _argparse_message(error)
            engine.reject(f"the script rejects its arguments{': ' + complaint if complaint else ''}")


def _argparse_message(error: BaseException) -> str:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_locals.get("message") or "").strip()


def report(error: BaseException) -> NoReturn:
    site = sites.describe_error(error)
    if gap := page.gap():
        engine.unsupported(gap, site)
    about_communication = any(map(_is_disagreement, chain_of(error)))
    if not about_communication:
        _outside.end_if_to_blame(list(chain_of(error)), site)
    reject_if_bad_input(error)
    bypassed = not isinstance(error, dist.DistError) and any(text in str(error) for text in _BYPASSES)
    if bypassed or _gpu.reached_real_gpu(error):
        engine.unsupported(f"the script needs something that is not simulated: {summary_of(error)}", site)
    end_if_own_error(error)
    console.error_to_debug = error
    if not about_communication:
        datasets.drop_run_if_to_blame(error)
        _length.explain(error)
        _size.excuse(error, site)
        if evidence := restart.refusal_evidence(error):
            engine.ask(
                "job.refuse", engine.number_of(site), summary_of(error), traceback_of(error), *evidence
            )
    engine.ask("fail", engine.number_of(site), about_communication, summary_of(error), traceback_of(error))
    raise AssertionError("the engine does not answer a failure")
