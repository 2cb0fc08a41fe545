"""The ways in which a real run of a script can differ from this one, each put in at its source."""

from __future__ import annotations

from .._rank import Rank
from .batch_contents import BatchContents
from .batches import Batches
from .branches import Branches
from .dataset_sizes import DatasetSizes
from .disks import Disks
from .file_errors import FileErrors
from .file_races import FileRaces
from .forwards import Forwards
from .generation import Generation
from .goals import Goals
from .overflows import Overflows
from .seeds import Seeds
from .set_order import SetOrder
from .shard_files import ShardFiles
from .short_samples import ShortSamples
from .signals import Signals
from .stream_ends import StreamEnds
from .timing import Timing
from .unreadable_samples import UnreadableSamples

__all__ = ["DatasetSizes", "Disks", "Forwards", "Seeds", "Timing", "install"]


def install(rank: Rank) -> None:
    """Call it before importing libraries. Nothing changes until the rank has a driver."""
    for kind in (
        Overflows,
        DatasetSizes,
        FileRaces,
        StreamEnds,
        ShortSamples,
        UnreadableSamples,
        Batches,
        BatchContents,
        Generation,
        ShardFiles,
        FileErrors,
        Disks,
        SetOrder,
        Forwards,
        Goals,
        Seeds,
        Signals,
        Timing,
        Branches,
    ):
        rank.part(kind)
