"""Says what the error that ended a rank amounts to: a finding, bad input, or a gap in hangfuzz."""

from __future__ import annotations

import sys
import traceback
from typing import NoReturn

import torch.distributed as dist

from .. import _cuda, _shrink
from .._base.failures import chain_of, own_failure, summary_of, traceback_of
from .._base.ownership import is_users
from .._distributed import Groups, is_refusal
from .._network import Connections
from .._rank import current, wire
from .._truncate import Epochs
from .._variations import DatasetSizes
from .console import Console
from .own_errors import own_error_in
from .restart import Restart

# What DDP and FSDP say when the ranks have not done the same. A test provokes each.
DISAGREEMENTS = (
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
    is_backends = isinstance(error, dist.DistError) or is_refusal(error)
    return is_backends or any(text in str(error) for text in DISAGREEMENTS)


def end_if_own_error(error: BaseException) -> None:
    if (own := own_error_in(error)) is not None:
        wire.unsupported(own_failure(own), current().sites.describe_error(error))


def reject_if_bad_input(error: BaseException) -> None:
    if isinstance(error, (ImportError, SyntaxError)) and not _cuda.reached_real_gpu(error):
        advice = (
            f"\nInstall what it lacks for {sys.executable}" if isinstance(error, ModuleNotFoundError) else ""
        )
        wire.reject(f"the script cannot be loaded:\n{traceback_of(error)}{advice}")
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        site = current().sites.describe_error(error)
        wire.out_of_memory(f"{site.file}:{site.line}")
    if (
        isinstance(error, SystemExit)
        and error.code == _ARGPARSE_STATUS
        and not current().part(Groups).initialised
    ):
        frames = traceback.extract_tb(error.__traceback__)
        if not is_users[frames[-1].filename]:
            complaint = frames[-1].name == "exit" and _argparse_message(error)
            wire.reject(f"the script rejects its arguments{': ' + complaint if complaint else ''}")


def _argparse_message(error: BaseException) -> str:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_locals.get("message") or "").strip()


def ask_for_more_ranks() -> None:
    """A job that fails as it sets up may need more of its launch line's ranks, as tensor parallelism does."""
    if current().job.may_grow and current().steps.passes == 0:
        current().driver.overrun("ranks", 0)


def report(error: BaseException) -> NoReturn:
    rank = current()
    site = rank.sites.describe_error(error)
    if gap := rank.engine.page.gap():
        wire.unsupported(gap, site)
    about_communication = any(map(_is_disagreement, chain_of(error)))
    if not about_communication:
        rank.part(Connections).end_if_to_blame(list(chain_of(error)), site)
    reject_if_bad_input(error)
    bypassed = not isinstance(error, dist.DistError) and any(text in str(error) for text in _BYPASSES)
    if bypassed or _cuda.reached_real_gpu(error):
        wire.unsupported(f"the script needs something that is not simulated: {summary_of(error)}", site)
    end_if_own_error(error)
    rank.part(Console).note_error(error)
    if not about_communication and not isinstance(error, OSError):
        ask_for_more_ranks()
    if not about_communication:
        rank.part(DatasetSizes).drop_run_if_to_blame(error)
        rank.part(Epochs).explain(error)
        _shrink.end_if_to_blame(error, site)
        if evidence := rank.part(Restart).refusal_evidence(error):
            wire.refuse_restart(wire.number_of(site), summary_of(error), traceback_of(error), *evidence)
    wire.fail(wire.number_of(site), about_communication, summary_of(error), traceback_of(error))
    raise AssertionError("the engine does not answer a failure")
