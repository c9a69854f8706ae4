"""Result handlers: how the shards that a program returns become Python objects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._core.array import Array
from .._core.assembly import assemble, check_aval
from .._core.avals import ShapedArray
from .._core.sharding import Sharding


@dataclass(frozen=True)
class ResultHandler:
    """Gives shards an aval and a sharding, then passes the array through its wrappers."""

    __module__ = "goarray"

    aval: ShapedArray
    sharding: Sharding
    committed: bool
    _wrappers: tuple[Callable[[Any], Any], ...] = ()

    def __post_init__(self) -> None:
        check_aval("array_result_handler", self.aval, self.sharding, self.committed)
        self.sharding._placement(self.aval.ndim)  # checks the rank

    def __call__(self, shards: Array | Sequence[Array], /) -> Any:
        """Take one array, or a single-device array for each device. No memory is copied."""
        if isinstance(shards, Array):
            return self._finish(shards._rewrap("ResultHandler", self.aval, self.sharding, committed=self.committed))
        return self._finish(assemble(self.aval, self.sharding, shards, self.committed))

    def _finish(self, result: Any) -> Any:
        for wrapper in self._wrappers:
            result = wrapper(result)
        return result

    def wrap(self, wrapper: Callable[[Any], Any], /) -> ResultHandler:
        """A handler that applies `wrapper` after this one's wrappers."""
        return replace(self, _wrappers=(*self._wrappers, _callable(wrapper)))

    def pre_wrap(self, wrapper: Callable[[Any], Any], /) -> ResultHandler:
        """A handler that applies `wrapper` before this one's wrappers."""
        return replace(self, _wrappers=(_callable(wrapper), *self._wrappers))


def _callable(wrapper: Callable[[Any], Any]) -> Callable[[Any], Any]:
    if not callable(wrapper):
        raise TypeError(f"ResultHandler: the wrapper is {wrapper!r}; want a function of one argument")
    return wrapper


def array_result_handler(aval: ShapedArray, sharding: Sharding, committed: bool) -> ResultHandler:
    """A handler that makes arrays with that aval and sharding."""
    return ResultHandler(aval, sharding, bool(committed))
