"""XLA's own description of a sharding."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from .. import _pickling
from .._base import extension as ext
from .._base.dtypes import as_shape


class HloSharding:
    """How XLA tiles an array over devices, which it numbers by their position in a list.

    Make one with `replicate`, `maximal`, `tile`, `iota_tile`, `from_string` or `from_proto`.
    `str` gives XLA's text, such as "{devices=[2,4]<=[8]}".
    """

    __module__ = "goarray"
    __slots__ = ("_facts", "_handle")

    _handle: ext.native.Handle
    _facts: dict[str, Any]

    def __init__(self) -> None:
        raise TypeError("make an HloSharding with replicate, maximal, tile, iota_tile, from_string or from_proto")

    @staticmethod
    def _own(handle: int) -> HloSharding:
        self = object.__new__(HloSharding)
        self._handle = ext.native.Handle(handle)
        self._facts = ext.decode(ext.native.facade_DescribeTiling(self._handle))
        return self

    @staticmethod
    def from_string(text: str, /) -> HloSharding:
        """Parse XLA's text, such as "{devices=[2,4]<=[8]}"."""
        if not isinstance(text, str):
            raise TypeError(f"HloSharding.from_string: got {text!r}; want text such as '{{replicated}}'")
        return HloSharding._own(ext.native.facade_ParseTiling(text))

    @staticmethod
    def from_proto(proto: Any, /) -> HloSharding:
        """Read an OpSharding: its bytes, or an object with `SerializeToString`."""
        data = proto.SerializeToString() if hasattr(proto, "SerializeToString") else proto
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"got {proto!r} as an OpSharding; want its bytes, or for text, HloSharding.from_string")
        return HloSharding._own(ext.native.facade_TilingFromProto(ext.native.blob(data)))

    @staticmethod
    @cache
    def replicate() -> HloSharding:
        """Every device holds the whole array."""
        return HloSharding.from_string("{replicated}")

    @staticmethod
    def maximal(device: int, /) -> HloSharding:
        """One device holds the whole array."""
        return HloSharding.from_string(f"{{maximal device={_listed([device])}}}")

    @staticmethod
    def tile(dims: Sequence[int], devices: Sequence[int], *, replicate_last: bool = False) -> HloSharding:
        """A grid of `dims` tiles, given to `devices` in row-major order.

        With `replicate_last`, the last of `dims` counts the copies of each tile.
        """
        suffix = " last_tile_dim_replicate" * bool(replicate_last)
        return HloSharding.from_string(f"{{devices=[{_listed(dims)}]{_listed(devices)}{suffix}}}")

    @staticmethod
    def iota_tile(
        dims: Sequence[int],
        reshape_dims: Sequence[int] = (),
        transpose_perm: Sequence[int] = (),
        *,
        replicate_last: bool = False,
    ) -> HloSharding:
        """`tile`, with the devices `arange(n).reshape(reshape_dims).transpose(transpose_perm)`."""
        lists = [ext.encode(as_shape(sizes) or None) for sizes in (dims, reshape_dims, transpose_perm)]
        return HloSharding._own(ext.native.facade_IotaTiling(lists[0], lists[1], lists[2], bool(replicate_last)))

    def to_proto(self) -> bytes:
        """The bytes of an OpSharding."""
        return ext.native.blob_bytes(ext.native.Handle(ext.native.facade_TilingProto(self._handle)))

    def is_replicated(self) -> bool:
        """Whether every device holds the whole array."""
        return bool(self._facts["kind"] == "replicated")

    def is_maximal(self) -> bool:
        """Whether a device holds the whole array: as in XLA, true of a replicated one too."""
        return self._facts["kind"] in ("replicated", "maximal")

    def is_tiled(self) -> bool:
        """Whether it splits the array by a grid of devices."""
        return bool(self._facts["kind"] == "tiled")

    def num_devices(self) -> int:
        """The number of devices in its grid."""
        return int(self._facts["num_devices"])

    def tile_assignment_dimensions(self) -> list[int]:
        """The shape of the grid."""
        return list(self._facts["dims"] or ())

    def tile_assignment_devices(self) -> list[int]:
        """The devices' numbers, in the grid's row-major order."""
        return list(self._facts["devices"] or ())

    def replicate_on_last_tile_dim(self) -> bool:
        """Whether the grid's last axis counts the replicas of a tile, and splits nothing."""
        return bool(self._facts["replicates_last"])

    def __eq__(self, other: object) -> bool:
        return self._facts["key"] == other._facts["key"] if isinstance(other, HloSharding) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._facts["key"])

    def __repr__(self) -> str:
        return str(self._facts["text"])

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("HloSharding", str(self))


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, as_shape(numbers)))
