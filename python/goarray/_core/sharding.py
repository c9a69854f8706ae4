"""Shardings: which device holds which part of an array. The geometry is the runtime's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex

from .. import _pickling
from .._base import extension as ext, hints
from .._base.dtypes import as_shape
from .device import Device, check_devices
from .hlo_sharding import HloSharding
from .mesh import Mesh, PartitionSpec

Index = tuple[slice, ...]


class Tiles(NamedTuple):
    """Where an array of one shape lies."""

    grid: list[int]  # the tiles along each axis
    largest: tuple[int, ...]  # the shape of the largest tile
    indexes: list[Index]  # of each distinct tile, in row-major order
    extents: list[tuple[int, ...]]  # the shape of each
    tile_of: list[int]  # by the device's position
    replica_of: list[int]
    holders: list[list[Device]]  # of each distinct tile


class Sharding:
    """The base class of shardings. They are immutable, and sizes need not divide."""

    __module__ = "goarray"
    __slots__ = ("__weakref__", "_devices", "_memory_kind", "_placements")

    def __init__(self, devices: tuple[Device, ...], memory_kind: str | None) -> None:
        self._devices = devices
        self._memory_kind = (
            devices[0].default_memory() if memory_kind is None else devices[0].memory(memory_kind)
        ).kind
        self._placements: dict[int, ext.native.Handle] = {}  # by rank; the extension reads it

    def _geometry(self) -> tuple[Any, ...]:
        """The constructor's positional arguments."""
        raise NotImplementedError

    def to_hlo_sharding(self, ndim: int, /) -> HloSharding:
        """The tiling of an array of that rank, over the devices in this sharding's order."""
        raise NotImplementedError

    @property
    def memory_kind(self) -> str:
        """The kind of memory in which the shards lie, such as "device"."""
        return self._memory_kind

    def with_memory_kind(self, kind: str) -> Self:
        """The same sharding in another kind of memory."""
        return type(self)(*self._geometry(), memory_kind=kind)  # type: ignore[misc]

    @property
    def device_set(self) -> set[Device]:
        """Its devices, in every process."""
        return set(self._devices)

    @property
    def addressable_devices(self) -> set[Device]:
        """Those of its devices that belong to this process."""
        return {device for device in self._devices if device.is_addressable}

    @property
    def num_devices(self) -> int:
        """The number of its devices, in every process."""
        return len(self._devices)

    @property
    def is_fully_addressable(self) -> bool:
        """Whether all the devices belong to this process."""
        return all(device.is_addressable for device in self._devices)

    @property
    def is_fully_replicated(self) -> bool:
        """Whether every device holds the whole array."""
        return bool(self.to_hlo_sharding(self._least_rank())._facts["fully_replicated"])

    def _least_rank(self) -> int:
        return 0

    def devices_indices_map(self, global_shape: Iterable[SupportsIndex]) -> dict[Device, Index]:
        """The slices of an array of that shape that each device holds."""
        tiles = self._tiles(global_shape)
        return {device: tiles.indexes[tile] for device, tile in zip(self._devices, tiles.tile_of, strict=True)}

    def addressable_devices_indices_map(self, global_shape: Iterable[SupportsIndex]) -> dict[Device, Index]:
        """`devices_indices_map` for this process's devices only."""
        return {d: index for d, index in self.devices_indices_map(global_shape).items() if d.is_addressable}

    def shard_shape(self, global_shape: Iterable[SupportsIndex]) -> tuple[int, ...]:
        """The shape of a shard; where a size does not divide, of the largest one."""
        return self._tiles(global_shape).largest

    def check_compatible_aval(self, aval_shape: Iterable[SupportsIndex]) -> None:
        """Raise ValueError unless an array of that shape can have this sharding, which only its rank decides."""
        self._tiles(aval_shape)

    def is_equivalent_to(self, other: Sharding, ndim: int) -> bool:
        """Whether both have the same devices in one order, memory kind, and tiling for that rank."""
        check_sharding("is_equivalent_to", other)
        if (self._devices, self._memory_kind) != (other._devices, other._memory_kind):
            return False
        if self.is_fully_replicated and other.is_fully_replicated:
            return True
        return self.to_hlo_sharding(ndim) == other.to_hlo_sharding(ndim)

    def _tiles(self, global_shape: Iterable[SupportsIndex]) -> Tiles:
        shape = as_shape(global_shape)
        tiling = self.to_hlo_sharding(len(shape))
        found = ext.decode(ext.native.facade_PlaceTiling(tiling._handle, ext.encode(shape), len(self._devices)))
        grid = found["Grid"] or []
        tiles = [(tile["Origin"] or (), tuple(tile["Extent"] or ())) for tile in found["Tiles"]]
        indexes = [
            tuple(slice(at, at + n) if parts > 1 else slice(None) for at, n, parts in zip(*tile, grid, strict=True))
            for tile in tiles
        ]
        extents = [extent for _, extent in tiles]
        holders = [[self._devices[position] for position in positions] for positions in found["Holders"]]
        largest = tuple(found["Padded"] or ())
        return Tiles(grid, largest, indexes, extents, found["TileOf"], found["ReplicaOf"], holders)

    def _placement(self, ndim: int) -> ext.native.Handle:
        """The runtime's form of this sharding. It lives as long as the sharding does."""
        if ndim not in self._placements:
            positions = ext.encode([device._position for device in self._devices])
            client, tiling = self._devices[0].client, self.to_hlo_sharding(ndim)
            made = ext.native.facade_NewPlacement(client._handle, positions, tiling._handle, self._memory_kind)
            self._placements.setdefault(ndim, ext.native.Handle(made))
        return self._placements[ndim]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sharding):
            return NotImplemented
        return (type(self), self._geometry(), self._memory_kind) == (type(other), other._geometry(), other._memory_kind)

    def __hash__(self) -> int:
        return hash((self._geometry(), self._memory_kind))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._geometry()))}, memory_kind={self._memory_kind!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(type(self).__name__, *self._geometry(), self._memory_kind)


def check_sharding(op: str, sharding: object) -> Sharding:
    if not isinstance(sharding, Sharding):
        hint = hints.for_value(sharding) or ", such as a NamedSharding"
        raise TypeError(f"{op}: got {sharding!r} as a sharding; want a Sharding{hint}")
    return sharding


class SingleDeviceSharding(Sharding):
    """One device holds the whole array."""

    __module__ = "goarray"
    __slots__ = ()

    def __init__(self, device: Device, *, memory_kind: str | None = None) -> None:
        super().__init__(check_devices("SingleDeviceSharding", [device]), memory_kind)

    def _geometry(self) -> tuple[Any, ...]:
        return self._devices

    def to_hlo_sharding(self, ndim: int, /) -> HloSharding:
        """XLA's form of it, which is replicated for any rank."""
        return HloSharding.replicate()


def on_device(device: Device, memory_kind: str) -> Sharding:
    """A SingleDeviceSharding, shared where it can be."""
    usual = device._sharding
    return usual if usual.memory_kind == memory_kind else usual.with_memory_kind(memory_kind)


class NamedSharding(Sharding):
    """Splits each axis of an array over the axes of a mesh that a PartitionSpec names."""

    __module__ = "goarray"
    __slots__ = ("_mesh", "_spec")

    def __init__(self, mesh: Mesh, spec: PartitionSpec, *, memory_kind: str | None = None) -> None:
        if not isinstance(mesh, Mesh) or not isinstance(spec, PartitionSpec):
            hint = hints.for_value(spec if isinstance(mesh, Mesh) else mesh)
            raise TypeError(f"NamedSharding: got {mesh!r} and {spec!r}; want a Mesh and a PartitionSpec{hint}")
        used = [name for names in spec._mesh_axes() for name in names]
        for name in used:
            if name not in mesh.axis_names:
                raise ValueError(f"NamedSharding: {spec} names the axis {name!r}; want one of {mesh.axis_names}")
            if used.count(name) > 1:
                raise ValueError(f"NamedSharding: {spec} names the axis {name!r} twice; want each at most once")
        super().__init__(mesh._flat, memory_kind)
        self._mesh, self._spec = mesh, spec

    @property
    def mesh(self) -> Mesh:
        """The mesh whose axes `spec` names."""
        return self._mesh

    @property
    def spec(self) -> PartitionSpec:
        """For each axis of an array, the mesh axes that split it."""
        return self._spec

    def _geometry(self) -> tuple[Any, ...]:
        return self._mesh, self._spec

    def _least_rank(self) -> int:
        return len(self._spec)

    def to_hlo_sharding(self, ndim: int, /) -> HloSharding:
        """XLA's form of it, for an array of that rank."""
        if len(self._spec) > ndim:
            raise ValueError(
                f"{self._spec} has {len(self._spec)} entries, and the array has rank {ndim}; "
                "want at most one for each axis"
            )
        axes = [[self._mesh.axis_names.index(name) for name in names] for names in self._spec._mesh_axes()]
        axes += [[]] * (ndim - len(axes))
        return HloSharding._own(ext.native.facade_MeshTiling(ext.encode(self._mesh.axis_sizes), ext.encode(axes)))


class GSPMDSharding(Sharding):
    """An HloSharding over a list of devices. The shardings of a program's results are of this kind."""

    __module__ = "goarray"
    __slots__ = ("_tiling",)

    def __init__(
        self, devices: Sequence[Device], op_sharding: HloSharding | bytes, *, memory_kind: str | None = None
    ) -> None:
        super().__init__(check_devices("GSPMDSharding", devices), memory_kind)
        self._tiling = op_sharding if isinstance(op_sharding, HloSharding) else HloSharding.from_proto(op_sharding)
        if not self._tiling.is_tiled() and any(n >= len(self._devices) for n in self._tiling.tile_assignment_devices()):
            raise ValueError(f"GSPMDSharding: {self._tiling} names a device beyond the {len(self._devices)} given")
        self._placement(self._least_rank())  # checks the number of devices

    @classmethod
    def get_replicated(cls, devices: Sequence[Device], *, memory_kind: str | None = None) -> Self:
        """The sharding that gives each of these devices the whole array."""
        return cls(devices, HloSharding.replicate(), memory_kind=memory_kind)

    def _geometry(self) -> tuple[Any, ...]:
        return self._devices, self._tiling

    def _least_rank(self) -> int:
        return max(int(self._tiling._facts["rank"]), 0)

    def to_hlo_sharding(self, ndim: int, /) -> HloSharding:
        """The `HloSharding` that it was made with."""
        return self._tiling
