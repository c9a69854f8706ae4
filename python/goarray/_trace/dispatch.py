"""The Python side of the extension's Dispatcher: what happens when a call is not in its cache."""

from __future__ import annotations

import functools
import hashlib
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import extension as ext, tree
from .._core.sharding import Sharding

Arguments = tuple[Sequence[Any], Mapping[str, Any]]


def labelled(args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[int | str, Any]]:
    """Each argument with its position or its keyword."""
    return [*enumerate(args), *kwargs.items()]


class Roles(NamedTuple):
    """Which arguments are static: part of the cache's key, rather than arrays for the program."""

    positions: bytes  # true for a static one
    later_positions: bool
    keywords: bool
    other_keywords: frozenset[str]  # those whose role is the opposite

    def is_static(self, where: int | str) -> bool:
        if isinstance(where, str):
            return self.keywords != (where in self.other_keywords)
        return bool(self.positions[where]) if where < len(self.positions) else self.later_positions

    def dynamic(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[int | str, Any]]:
        """The other arguments, in the order in which the extension lists their leaves."""
        return [(where, arg) for where, arg in labelled(args, kwargs) if not self.is_static(where)]

    def replace(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], leaves: Iterator[Any], *, as_outline: bool = False
    ) -> Arguments:
        """The arguments with other leaves in the dynamic ones."""

        def replaced(where: int | str, arg: Any) -> Any:
            return arg if self.is_static(where) else tree.rebuild(arg, leaves, as_outline=as_outline)

        return [replaced(*each) for each in enumerate(args)], {name: replaced(name, x) for name, x in kwargs.items()}


class Cache:
    """Plans by signature. When it is full, the one that was used least recently goes.

    When the process runs short of memory mappings, the older half of all caches' plans goes.
    """

    def __init__(self, limit: int) -> None:
        self.plans: dict[object, ext.native.Plan] = {}  # the extension reads it
        self.limit = limit
        self._making: dict[object, threading.RLock] = {}
        _caches[id(self)] = weakref.ref(self, functools.partial(_caches.pop, id(self)))

    def add(self, key: object, make: Callable[[], ext.native.Plan]) -> ext.native.Plan:
        """Threads that miss the same key at once make one plan. A call that has no key is not kept."""
        if key is None:
            return make()
        _subscribe()
        with self._making.setdefault(key, threading.RLock()):
            try:
                if (plan := self.plans.get(key)) is None:
                    plan = make()
                    self._make_room()
                    self.plans[key] = plan
                return plan
            finally:
                self._making.pop(key, None)

    def _make_room(self) -> None:
        entries = list(self.plans.copy().items())
        live = [(plan.last_use, i) for i, (_, plan) in enumerate(entries) if not plan.executable.client.closed]
        if len(live) == len(entries) < self.limit:
            return
        kept = {i for _, i in sorted(live, reverse=True)[: self.limit - 1]}
        for i, (key, _) in enumerate(entries):
            if i not in kept:
                self.plans.pop(key, None)


_caches: dict[int, weakref.ref[Cache]] = {}  # not a WeakSet, which cannot be listed while another thread adds to it


def _shed(*_: object) -> tuple[np.ndarray[Any, Any]]:
    """The runtime calls it during a compilation, on a thread of its own, and is told whether there was a plan."""
    caches = [cache for reference in _caches.copy().values() if (cache := reference())]
    uses = [(plan.last_use, cache, key) for cache in caches for key, plan in cache.plans.copy().items()]
    uses.sort(key=lambda use: use[0])
    for _last_use, cache, key in uses[: (len(uses) + 1) // 2]:
        cache.plans.pop(key, None)
    return (np.array([bool(uses)]),)


@functools.cache
def _subscribe() -> None:
    ext.native.facade_OnMappingShortage(ext.native.lend(_shed))


operations = Cache(1024)  # of all of goarray.numpy together

# For operations on small arrays (numpy/_small.py): a plan, or None for a signature that takes a program after all.
small_plans: dict[object, ext.native.Plan | None] = {}

# By the id of a sharding. The extension reads it, and so compares shardings without running Python.
digests: dict[int, bytes] = {}


def digest_of(sharding: Sharding) -> bytes:
    """Bytes that equal shardings share."""
    facts = sharding._devices[0].client._token, [device.id for device in sharding._devices], sharding
    digest = digests[id(sharding)] = hashlib.blake2b(repr(facts).encode(), digest_size=16).digest()
    weakref.finalize(sharding, digests.pop, id(sharding), None).atexit = False
    return digest
