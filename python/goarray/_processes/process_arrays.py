"""Between the values that each process has and arrays that span them all."""

import itertools
from typing import Any

import numpy as np

from .._base import tree as _tree
from .._base.dtypes import as_shape
from .._core.array import Array
from .._core.assembly import make_array_from_callback, make_array_from_single_device_arrays
from .._core.client import Client
from .._core.defaults import defaults
from .._core.device import Device
from .._core.hlo_sharding import HloSharding
from .._core.host import NDArray
from .._core.sharding import GSPMDSharding, Index, Sharding, check_sharding
from .._core.transfer import device_put, put_exactly

_OP = "make_array_from_process_local_data"


def make_array_from_process_local_data(sharding: Any, local_data: Any, global_shape: Any = None) -> Any:
    """Make an array of the part of it that each process has. No process waits for another.

    Along each axis `local_data` has either the whole array, or just the slices that this
    process's devices hold, one after another in the order of the array. Replicas in
    different processes must be given the same values.

    Args:
        sharding: Where the array goes: a Sharding or a Device.
        local_data: An array, or nested lists, tuples and dicts of them. `sharding` may be
            nested likewise, and `global_shape` must be.
        global_shape: By default, `local_data` is taken to have just this process's slices,
            all of one size.
    """
    leaves = _tree.leaves(_OP, local_data)
    shardings = _tree.spread(_OP, "sharding", sharding, local_data)
    made = map(_from_local_data, shardings, leaves, _shapes_of(global_shape, local_data))
    return _tree.rebuild(local_data, iter(list(made)))


def _shapes_of(shapes: Any, data: Any) -> list[Any]:
    """The shape for each leaf. A shape is a tuple itself, so only `data` tells where the leaves are."""
    if data is None or shapes is None or not _tree.is_container(data):
        return [shapes] * len(_tree.leaves(_OP, data))
    if (both := _tree.pairs(data, shapes)) is not None:
        return [shape for part, its_shapes in both for shape in _shapes_of(its_shapes, part)]
    raise ValueError(f"{_OP}: global_shape is {shapes!r}; want a shape for each array, nested like local_data")


def _from_local_data(sharding: object, local_data: object, global_shape: Any) -> Array:
    sharding = sharding._sharding if isinstance(sharding, Device) else check_sharding(_OP, sharding)
    data = np.asarray(local_data)
    shape = _infer_shape(sharding, data.shape) if global_shape is None else as_shape(global_shape)
    if len(shape) != data.ndim:
        raise ValueError(f"{_OP}: the local data has the shape {data.shape}; want the rank of the array, {shape}")
    own = sharding.addressable_devices_indices_map(shape).values()
    if not own:
        return device_put(np.broadcast_to(np.zeros((), data.dtype), shape), sharding)  # type: ignore[no-any-return]
    in_data: list[dict[tuple[int, int], slice]] = []  # for each axis, where the array's slices lie in data
    for axis, size in enumerate(shape):
        spans = sorted({index[axis].indices(size)[:2] for index in own})
        starts = list(itertools.accumulate((stop - start for start, stop in spans), initial=0))
        if data.shape[axis] == size:
            in_data.append({span: slice(*span) for span in spans})
        elif data.shape[axis] == starts[-1]:
            in_data.append(dict(zip(spans, itertools.starmap(slice, itertools.pairwise(starts)), strict=True)))
        else:
            raise ValueError(
                f"{_OP}: axis {axis} of the local data has the size {data.shape[axis]}; "
                f"want {starts[-1]}, this process's part of {shape}, or all {size}"
            )

    def part(index: Index) -> NDArray:
        slices = tuple(at[s.indices(size)[:2]] for at, s, size in zip(in_data, index, shape, strict=True))
        return data[slices] if slices else data

    return make_array_from_callback(shape, sharding, part)


def _infer_shape(sharding: Sharding, local_shape: tuple[int, ...]) -> tuple[int, ...]:
    grid = sharding._tiles(local_shape).grid
    tiles = sharding.devices_indices_map(grid)  # each of one element
    shape = []
    for axis, (size, count) in enumerate(zip(local_shape, grid, strict=True)):
        held: dict[int, set[int | None]] = {}
        for device, index in tiles.items():
            held.setdefault(device.process_index, set()).add(index[axis].start)
        own, *others = {len(starts) for starts in held.values()}
        if others or size * count % own or (own < count and size % own):
            raise ValueError(
                f"{_OP}: the local shape {local_shape} does not tell the size of axis {axis}, "
                "whose slices differ in size or in number among the processes; pass global_shape"
            )
        shape.append(size * count // own)
    return tuple(shape)


def _first_devices(x: object) -> list[Device]:
    """The first device of each process."""
    client: Client = x.sharding._devices[0].client if isinstance(x, Array) else defaults.client
    first: dict[int, Device] = {}
    for device in client.devices():
        first.setdefault(device.process_index, device)
    return list(first.values())


def _everywhere(x: Array, devices: list[Device]) -> NDArray:
    return np.asarray(device_put(x, GSPMDSharding.get_replicated(devices)))


def process_allgather(tree: Any, tiled: bool = False) -> Any:
    """Give every process, as NumPy arrays, what they all have. Every process calls it.

    An array that spans processes comes back whole. Any other value is one process's own, and
    those are stacked along a new first axis, or with `tiled` joined along their first.
    """

    def gather(x: object) -> NDArray:
        devices = _first_devices(x)
        if isinstance(x, Array) and not x.is_fully_addressable:
            return _everywhere(x, devices)
        own = np.asarray(x)
        part = put_exactly(own[None], devices[devices[0].client.process_index()])
        rows = GSPMDSharding(devices, HloSharding.iota_tile([len(devices), *[1] * own.ndim]))
        stacked = _everywhere(make_array_from_single_device_arrays((len(devices), *own.shape), rows, [part]), devices)
        return stacked.reshape(len(devices) * len(own), *own.shape[1:]) if tiled and own.ndim else stacked

    return _tree.rebuild(tree, iter([gather(leaf) for leaf in _tree.leaves("process_allgather", tree)]))


def broadcast_one_to_all(tree: Any, source: int = 0) -> Any:
    """Give every process, as NumPy arrays, the values of one. The others pass any of the same shapes and dtypes."""

    def broadcast(x: object) -> NDArray:
        devices = _first_devices(x)
        if isinstance(source, bool) or not isinstance(source, int | np.integer) or not 0 <= source < len(devices):
            raise ValueError(f"broadcast_one_to_all: the source is {source!r}; want 0 to {len(devices) - 1}")
        return _everywhere(put_exactly(np.asarray(x), devices[source]), devices)

    return _tree.rebuild(tree, iter([broadcast(leaf) for leaf in _tree.leaves("broadcast_one_to_all", tree)]))
