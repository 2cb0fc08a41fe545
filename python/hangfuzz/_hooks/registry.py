"""The one way to patch a library. A target is patched once, and its absence ends the run as inconclusive."""

from __future__ import annotations

import ctypes
import functools
import gc
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, ClassMethodDescriptorType, FrameType, ModuleType
from typing import Any

from .._base.events import Chain, Function
from .._base.ownership import is_users
from .._base.requirements import torch_release
from .._rank import current
from .importing import after_import

_IMMUTABLE_TYPE = 1 << 8
_PLACE_OF_FLAGS = object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)  # tp_flags, in a type object.

HOOKS: dict[str, Hook] = {}  # By target.


class Hook:
    """`target` is "module:name" or "module:Class.name", and `purpose` what is lost without it.

    It may be absent if it is `optional`, or in a torch older than `since`. A `lazy` one does not import its
    module, and waits for the job to do so. `also_in` are modules that import the name from it.
    """

    def __init__(
        self,
        target: str,
        purpose: str,
        *,
        since: tuple[int, ...] = (),
        optional: bool = False,
        lazy: bool = False,
        also_in: tuple[str, ...] = (),
    ) -> None:
        assert HOOKS.setdefault(target, self) is self, f"{target} has two hooks"
        self.purpose, self.is_lazy = purpose, lazy
        self._since, self._optional, self._also_in = since, optional, also_in
        self._module, _, path = target.partition(":")
        self.name, self.package = f"{self._module}.{path}", self._module.partition(".")[0]
        *self._classes, self._name = path.split(".")
        self._is_patched = False
        self.subscribers: list[Function] = []
        # Once a function has been patched: what its owner held, how to call that, and the way to it.
        self._held: Any = None
        self._original: Any = None
        self._chain = Chain(print)

    @property
    def is_required(self) -> bool:
        package = getattr(sys.modules.get(self.package), "__file__", None)
        is_namesake = self.is_lazy and package is not None and is_users[package]
        return not (self._optional or is_namesake) and (not self._since or torch_release() >= self._since)

    @property
    def is_function(self) -> bool:
        """False once the target has been replaced whole."""
        return bool(self.subscribers) or not self._is_patched

    def owner(self) -> Any:
        """The module or class that has the target, or None."""
        try:
            owner = functools.reduce(getattr, self._classes, importlib.import_module(self._module))
        except (ImportError, AttributeError):
            return None
        return owner if hasattr(owner, self._name) else None

    def subscribe(self, subscriber: Function) -> None:
        """Routes the target's calls to `subscriber(proceed, ...)`, outside those that subscribed before."""
        if not self._is_patched:
            self._patch(self._wrap)
        self.subscribers.append(subscriber)
        self._chain.subscribe(subscriber)

    def unsubscribe(self, subscriber: Function) -> None:
        """With the last one gone, the target is as it was."""
        self.subscribers = [other for other in self.subscribers if other != subscriber]
        self._chain.rebuild(self._original, self.subscribers)
        if not self.subscribers and self._is_patched and self._held is not None:
            self.replace(self._held)
            self._is_patched = False

    @contextmanager
    def subscribed(self, subscriber: Function) -> Iterator[None]:
        self.subscribe(subscriber)
        try:
            yield
        finally:
            self.unsubscribe(subscriber)

    def redirect(self, function: Function) -> None:
        """Routes the target's calls to a function with the same parameters."""
        self.subscribe(lambda proceed, /, *args, **kwargs: function(*args, **kwargs))

    def replace(self, value: object) -> None:
        """For a target that is no plain function, such as a class."""
        self.replace_by(lambda original: value)

    def replace_by(self, make: Callable[[Any], object]) -> None:
        self._patch(lambda owner: make(getattr(owner, self._name)))

    def _patch(self, make: Callable[[Any], object]) -> None:
        self._is_patched = True

        def patch() -> None:
            if (owner := self.owner()) is not None:
                value = make(owner)
                for place in (owner, *map(importlib.import_module, self._also_in)):
                    _assign(place, self._name, value)
            elif self.is_required:
                current().driver.unsupported(
                    f"{self.name} is missing, which hangfuzz needs for {self.purpose}: "
                    f"this release of {self.package} is not supported"
                )

        after_import(self._module, patch) if self.is_lazy else patch()

    def _wrap(self, owner: Any) -> object:
        held = self._held = inspect.getattr_static(owner, self._name, None) or getattr(owner, self._name)
        is_class_method = isinstance(held, (classmethod, ClassMethodDescriptorType))
        original = getattr(held, "__func__", held) if is_class_method else getattr(owner, self._name)
        self._original = original
        self._chain.rebuild(original, self.subscribers)
        wrapper = wrapper_of(original, self._chain)
        if isinstance(owner, ModuleType) and isinstance(original, BuiltinFunctionType):
            return _BuiltIn.like(original, wrapper, owner, self._name)
        if is_class_method:
            return classmethod(wrapper)
        return staticmethod(wrapper) if isinstance(held, staticmethod) else wrapper


def wrapper_of(original: Function, chain: Chain) -> Function:
    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return chain.call(*args, **kwargs)

    return hooked


_HOOKED = wrapper_of(print, Chain(print)).__code__


def calling_frame() -> FrameType | None:
    """For a subscriber: the frame that has called the target."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not _HOOKED:
        frame = frame.f_back
    return frame and frame.f_back


def called_by_user() -> bool:
    return (frame := calling_frame()) is not None and is_users[frame.f_code.co_filename]


class _BuiltIn(staticmethod):  # type: ignore[type-arg]
    """Like a function that is written in C, it is not bound when a class keeps it, and is pickled by name."""

    __name__: str

    @classmethod
    def like(cls, original: Function, wrapper: Function, module: ModuleType, name: str) -> _BuiltIn:
        stand_in = cls(wrapper)
        vars(stand_in).update(__name__=name, __qualname__=name, __module__=module.__name__)
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if original in abilities:
                abilities.add(stand_in)
        return stand_in

    def __reduce__(self) -> str:
        return self.__name__


def _assign(owner: Any, name: str, value: object) -> None:
    if isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE:
        # A subclass in its place would fail isinstance checks and change pickles.
        flags = ctypes.c_ulong.from_address(id(owner) + _PLACE_OF_FLAGS)
        assert flags.value == owner.__flags__
        # Since Python 3.12, setattr misses a built-in type's own dictionary, though it renews its slots.
        (attributes,) = gc.get_referents(vars(owner))
        attributes[name] = value
        flags.value &= ~_IMMUTABLE_TYPE
        setattr(owner, name, value)
        flags.value |= _IMMUTABLE_TYPE
    else:
        setattr(owner, name, value)
