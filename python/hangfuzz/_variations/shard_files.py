"""A stream's data is in fewer files, perhaps fewer than there are ranks and workers to read them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from torch.utils.data import IterableDataset

from .._base.events import Function
from .._hooks import files, loaders
from .._hooks.files import is_the_users
from .._hooks.registry import called_by_user
from .._rank import Point, Rank

FEWER_SHARDS = Point(
    "data.shards",
    "data",
    "the data is in only {value} of its numbered files",
    "the data can be in that few files",
    shared=True,
)
_MOST_KEPT = 3


class ShardFiles:
    def __init__(self, rank: Rank) -> None:
        self._rank = rank
        self._kept: int | None = None  # 0 for all.
        self._reads_a_stream = False
        files.LISTINGS[0].subscribe(self._list_names)
        for hook in (*files.LISTINGS[2:], *files.GLOBS):
            hook.subscribe(self._list_paths)
        loaders.ITERATE.subscribe(self._iterate)
        rank.part(loaders.Loaders).dataset_class_made.subscribe(self._note_class)
        rank.ending.subscribe(self._retract_without_a_stream)

    def _note_class(self, kind: Any) -> None:
        self._reads_a_stream |= self._rank.driver.is_active() and issubclass(kind, IterableDataset)

    def _choose(self) -> int:
        if self._kept is None and self._rank.may_vary:
            self._kept = self._rank.choose(FEWER_SHARDS, 0, 0, _MOST_KEPT)
        return self._kept or 0

    def _iterate(self, proceed: Function, loader: Any) -> Any:
        if isinstance(loader.dataset, IterableDataset) and loader.num_workers:
            self._choose()  # Its workers cannot ask.
        return proceed(loader)

    def _fewer(self, items: list[Any], folder: str = "") -> list[Any]:
        families: dict[str, list[str]] = {}  # By what is left of a name without its numbers.
        for name in sorted(map(os.fsdecode, items)):
            families.setdefault(re.sub(r"\d+", "", name), []).append(name)
        hidden: set[str] = set()
        for names in families.values():
            if len(names) > 1 and all(is_the_users(os.path.join(folder, name)) for name in names[:2]):
                hidden.update(names[self._choose() or len(names) :])
        hidden = {name for name in hidden if is_the_users(os.path.join(folder, name))}
        return [item for item in items if os.fsdecode(item) not in hidden]

    def _list_names(self, proceed: Function, path: Any = ".") -> Any:
        names = proceed(path)
        is_plain = isinstance(path, (str, os.PathLike)) and self._kept != 0 and called_by_user()
        return self._fewer(names, os.fspath(path)) if is_plain else names

    def _list_paths(self, proceed: Function, /, *args: Any, **kwargs: Any) -> Any:
        paths = proceed(*args, **kwargs)
        if self._kept == 0 or not called_by_user():
            return paths
        return iter(self._fewer([*paths])) if isinstance(paths, Iterator) else self._fewer(paths)

    def _retract_without_a_stream(self) -> None:
        if self._kept is not None and not self._reads_a_stream:
            self._rank.driver.retract(FEWER_SHARDS)
