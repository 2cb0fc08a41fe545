"""The two ways in which a feature takes part in what a lower layer does."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec

Function = Callable[..., Any]
Fields = ParamSpec("Fields")


class Event(Generic[Fields]):
    """Tells its subscribers, in the order in which they subscribed."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[Fields, object]] = []

    def subscribe(self, subscriber: Callable[Fields, object]) -> None:
        self._subscribers.append(subscriber)

    def emit(self, *args: Fields.args, **kwargs: Fields.kwargs) -> None:
        for subscriber in self._subscribers:
            subscriber(*args, **kwargs)


class Chain:
    """A call that its subscribers may change.

    Each is called as `subscriber(proceed, ...)`, and `proceed` leads to those that subscribed before it.
    """

    def __init__(self, innermost: Function) -> None:
        self.call = innermost

    def subscribe(self, subscriber: Function) -> None:
        self.call = functools.partial(subscriber, self.call)

    def rebuild(self, innermost: Function, subscribers: Iterable[Function]) -> None:
        self.call = innermost
        for subscriber in subscribers:
            self.subscribe(subscriber)


def returning(value: object) -> Function:
    """A function that ignores its arguments."""
    return lambda *args, **kwargs: value
