"""Meshes of devices, and the specs that split arrays over their axes."""

from __future__ import annotations

import enum
import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from .. import _pickling
from .._base.dtypes import as_shape
from .defaults import defaults
from .device import Device, check_devices


class AxisType(enum.Enum):
    """Who decides how a program's values are split over a mesh axis. Only `Auto`, the compiler, is supported."""

    __module__ = "goarray"

    Auto = enum.auto()
    Explicit = enum.auto()
    Manual = enum.auto()


def _check_axis_types(given: object, count: int) -> None:
    """JAX's own values are taken too."""
    types = tuple(given) if isinstance(given, tuple | list) else (given,)
    if any(type(t).__name__ != "AxisType" for t in types):
        raise TypeError(f"Mesh: axis_types is {given!r}; want an AxisType for each axis, or None")
    if len(types) != count or any(t.name != "Auto" for t in types):
        raise ValueError(
            f"Mesh: axis_types is {given!r}; want AxisType.Auto for each of the {count} axes, or None. "
            "The compiler derives shardings, and device_put under jit constrains them"
        )


class Mesh:
    """An n-dimensional array of devices with a name for each axis.

    `with mesh:` changes nothing, as for JAX's `jit` and `device_put`: a sharding names its mesh.
    """

    __module__ = "goarray"
    __slots__ = ("_flat", "_names", "_sizes")

    def __init__(
        self,
        devices: np.ndarray[Any, Any] | Sequence[Any],
        axis_names: str | Sequence[str],
        axis_types: AxisType | Sequence[AxisType] | None = None,
    ) -> None:
        grid = np.array(devices, dtype=object)
        names = (
            tuple(axis_names) if isinstance(axis_names, Iterable) and not isinstance(axis_names, str) else (axis_names,)
        )
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"Mesh: the axis names are {names}; want strings")
        if len(set(names)) != len(names):
            raise ValueError(f"Mesh: the axis names are {names}; want each only once")
        if len(names) != grid.ndim:
            raise ValueError(
                f"Mesh: the devices have the shape {grid.shape} and the names {names}; want a name for each axis"
            )
        if axis_types is not None:
            _check_axis_types(axis_types, len(names))
        self._flat = check_devices("Mesh", grid.flat)
        self._names = names
        self._sizes: tuple[int, ...] = grid.shape

    @property
    def devices(self) -> np.ndarray[Any, Any]:
        """The devices, in an array of the mesh's shape."""
        return np.array(self._flat, dtype=object).reshape(self._sizes)

    @property
    def local_devices(self) -> list[Device]:
        """Those of this process, in row-major order."""
        return [device for device in self._flat if device.is_addressable]

    @property
    def device_ids(self) -> np.ndarray[Any, Any]:
        """The devices' ids, in an array of the mesh's shape."""
        return np.array([device.id for device in self._flat]).reshape(self._sizes)

    @property
    def axis_names(self) -> tuple[str, ...]:
        """The name of each axis."""
        return self._names

    @property
    def axis_sizes(self) -> tuple[int, ...]:
        """The number of devices along each axis."""
        return self._sizes

    @property
    def axis_types(self) -> tuple[AxisType, ...]:
        """`AxisType.Auto` for each axis."""
        return (AxisType.Auto,) * len(self._names)

    @property
    def shape(self) -> OrderedDict[str, int]:
        """The size of each axis, by its name."""
        return OrderedDict(zip(self._names, self._sizes, strict=True))

    @property
    def size(self) -> int:
        """The number of devices."""
        return len(self._flat)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def _key(self) -> tuple[object, ...]:
        return self._flat, self._names, self._sizes

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Mesh) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"Mesh({', '.join(f'{name!r}: {size}' for name, size in self.shape.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("Mesh", *self._key())


def make_mesh(
    axis_shapes: Sequence[int],
    axis_names: str | Sequence[str],
    axis_types: AxisType | Sequence[AxisType] | None = None,
    *,
    devices: Sequence[Device] | None = None,
) -> Mesh:
    """Arrange the first of `devices`, by default the default client's, in row-major order."""
    shape = as_shape(axis_shapes)
    have = check_devices("make_mesh", defaults.client.devices() if devices is None else devices)
    need = math.prod(shape)
    if not 0 < need <= len(have):
        raise ValueError(
            f"make_mesh: the shape {shape} takes {need} devices, and there are {len(have)}; "
            "on the CPU, set GOARRAY_CPU_DEVICES or a Client's device_count"
        )
    return Mesh(np.array(have[:need], dtype=object).reshape(shape), axis_names, axis_types)


Partition = str | tuple[str, ...] | None


class PartitionSpec:
    """For each axis of an array, the mesh axes that split it: None, a name, or a tuple of names."""

    __module__ = "goarray"
    __slots__ = ("_partitions",)

    def __init__(self, *partitions: str | Sequence[str] | None) -> None:
        self._partitions = tuple(map(_normalize, partitions))

    def _mesh_axes(self) -> list[tuple[str, ...]]:
        return [(p,) if isinstance(p, str) else p or () for p in self._partitions]

    def __len__(self) -> int:
        return len(self._partitions)

    def __iter__(self) -> Iterator[Partition]:
        return iter(self._partitions)

    def __getitem__(self, axis: int) -> Partition:
        return self._partitions[axis]

    def __add__(self, other: PartitionSpec | tuple[Partition, ...]) -> PartitionSpec:
        return PartitionSpec(*self, *other) if isinstance(other, PartitionSpec | tuple) else NotImplemented

    def __radd__(self, other: tuple[Partition, ...]) -> PartitionSpec:
        return PartitionSpec(*other, *self) if isinstance(other, tuple) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return self._partitions == other._partitions if isinstance(other, PartitionSpec) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._partitions)

    def __repr__(self) -> str:
        return f"P({', '.join(map(repr, self._partitions))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce("PartitionSpec", *self._partitions)


P = PartitionSpec


def _normalize(partition: object) -> Partition:
    if partition is None or isinstance(partition, str):
        return partition
    if isinstance(partition, tuple | list) and all(isinstance(name, str) for name in partition):
        return tuple(partition) if len(partition) > 1 else next(iter(partition), None)
    raise TypeError(f"PartitionSpec: got {partition!r}; want None, the name of a mesh axis, or a tuple of names")
