"""What a trace can tell of how its values will be split, before the compiler has decided.

It chooses between spellings of an operation that give the same values, and the shardings of results.
"""

from __future__ import annotations

from collections.abc import Sequence

from .. import stablehlo as hlo
from .._core.mesh import PartitionSpec
from .._core.sharding import NamedSharding, Sharding

Shape = tuple[int, ...]


class Splits:
    """The sharding of an argument is known, and so is that of what only moves its elements.

    Any other value is presumed to lie as a known one of its shape does, or else to have each axis
    split as one of that length is.
    """

    def __init__(self) -> None:
        self.known: dict[hlo.Value, Sharding] = {}
        self._whole: set[hlo.Value] = set()
        self._by_shape: dict[Shape, Sharding] = {}
        self._by_length: dict[int, int] = {}
        self._uneven: dict[Shape, Sharding] = {}

    def note(self, value: hlo.Value, sharding: Sharding | None) -> None:
        """Record how a value lies. An argument without a sharding is whole on every device."""
        if sharding is None:
            self._whole.add(value)
        elif sharding.num_devices > 1:
            self.known[value] = in_default_memory(sharding)
            self._presume(value.shape, self.known[value])

    def _presume(self, shape: Shape, sharding: Sharding) -> None:
        if sharding.is_fully_replicated or self._by_shape.get(shape) is sharding:
            return
        tiles = sharding._tiles(shape)
        self._by_shape.setdefault(shape, sharding)
        if len(set(tiles.extents)) > 1:
            self._uneven.setdefault(shape, sharding)
        for n, parts in zip(shape, tiles.grid, strict=True):
            if n > 1:
                self._by_length[n] = max(parts, self._by_length.get(n, 1))

    def _likely(self, value: hlo.Value) -> Sharding | None:
        return None if value in self._whole else self.known.get(value) or self._by_shape.get(value.shape)

    def parts(self, value: hlo.Value) -> list[int]:
        """Into how many parts each axis is likely to be split."""
        if sharding := self._likely(value):
            return list(sharding._tiles(value.shape).grid)
        return [1 if value in self._whole else self._by_length.get(n, 1) for n in value.shape]

    def follow(self, made: hlo.Value, source: hlo.Value, axes: Sequence[int | None]) -> None:
        """Note that each axis of `made` should be split as that axis of `source` is, or with None, be whole."""
        if (
            made is not source
            and (model := self._likely(source))
            and (sharding := rearranged(model, source.ndim, axes))
        ):
            self._presume(made.shape, sharding)
            if source in self.known:
                self.known[made] = sharding

    def of_result(self, value: hlo.Value) -> Sharding | None:
        """The sharding to ask for. The compiler would replicate a result rather than split it unevenly."""
        return self.known.get(value) or self._uneven.get(value.shape)


def in_default_memory(sharding: Sharding) -> Sharding:
    kind = sharding._devices[0].default_memory().kind
    return sharding if sharding.memory_kind == kind else sharding.with_memory_kind(kind)


def rearranged(sharding: Sharding, ndim: int, axes: Sequence[int | None]) -> Sharding | None:
    """A sharding whose axes are split as those listed are. Only one on a mesh can be changed."""
    if list(axes) == list(range(ndim)):
        return sharding
    if not isinstance(sharding, NamedSharding):
        return None
    spec = [None if axis is None or axis >= len(sharding.spec) else sharding.spec[axis] for axis in axes]
    while spec and spec[-1] is None:
        spec.pop()
    return NamedSharding(sharding.mesh, PartitionSpec(*spec))
