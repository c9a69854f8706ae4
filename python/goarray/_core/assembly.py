"""Making one array of single-device ones."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from .._base import extension as ext
from .._base.dtypes import as_dtype, as_shape
from . import strings
from .array import Array
from .avals import ShapedArray
from .sharding import Index, Sharding, check_sharding, on_device
from .transfer import device_put, put_exactly


def check_aval(op: str, aval: object, sharding: object, committed: bool) -> None:
    if not isinstance(aval, ShapedArray):
        raise TypeError(f"{op}: the aval is {aval!r}; want a ShapedArray")
    if check_sharding(op, sharding).num_devices > 1 and not committed:
        raise ValueError(f"{op}: an array on several devices is always committed; pass committed=True")


def _check_arrays(op: str, arrays: object) -> list[Array]:
    if not isinstance(arrays, list | tuple):
        raise TypeError(f"{op}: the arrays are a {type(arrays).__name__}; want a list of single-device Arrays")
    for array in arrays:
        if not isinstance(array, Array):
            raise TypeError(f"{op}: a shard is a {type(array).__name__}; want an Array, from device_put")
    if not arrays:
        raise ValueError(f"{op}: got no shards; want one for each device")
    return list(arrays)


def assemble(aval: ShapedArray, sharding: Sharding, arrays: Sequence[Array], committed: bool) -> Array:
    """ArrayImpl's constructor."""
    check_aval("ArrayImpl", aval, sharding, committed)
    parts = _check_arrays("ArrayImpl", arrays)
    for part in parts:
        if part.dtype != aval.dtype:
            raise TypeError(f"ArrayImpl: a shard is {part._type()}; want the dtype {aval.dtype}")
    parts = strings.with_one_table(parts, device_put)
    handles = ext.encode([part._handle for part in parts])
    made = ext.native.facade_Assemble(
        parts[0]._code, ext.encode(aval.shape), sharding._placement(aval.ndim), bool(committed), handles
    )
    return parts[0]._like(made, sharding, aval.weak_type)


def make_array_from_single_device_arrays(
    shape: Iterable[SupportsIndex], sharding: Sharding, arrays: Sequence[Array], *, dtype: DTypeLike | None = None
) -> Array:
    """Make one array of a shard on each of the sharding's addressable devices, in any order, without copying."""
    op = "make_array_from_single_device_arrays"
    if isinstance(arrays, list | tuple) and not arrays and not check_sharding(op, sharding).addressable_devices:
        if dtype is None:
            raise ValueError(f"{op}: this process has no shard to take the dtype from; pass dtype")
        return put_exactly(np.broadcast_to(np.zeros((), as_dtype(dtype)), as_shape(shape)), sharding)
    parts = _check_arrays(op, arrays)
    return assemble(ShapedArray(shape, parts[0].dtype if dtype is None else dtype), sharding, parts, True)


def make_array_from_callback(
    shape: Iterable[SupportsIndex],
    sharding: Sharding,
    data_callback: Callable[[Index], Any],
    dtype: DTypeLike | None = None,
) -> Array:
    """Make an array of what `data_callback(index)` returns for each distinct addressable shard.

    Each result is copied before the next call, so the callback may reuse its memory.
    """
    shape = as_shape(shape)
    tiles = check_sharding("make_array_from_callback", sharding)._tiles(shape)
    shards = []
    for index, extent, holders in zip(tiles.indexes, tiles.extents, tiles.holders, strict=True):
        places = [on_device(device, sharding.memory_kind) for device in holders if device.is_addressable]
        if not places:
            continue
        data = data_callback(index)
        first = device_put(data, places[0])
        if not isinstance(first, Array):
            raise TypeError(f"make_array_from_callback: the callback returned a {type(data).__name__}; want an array")
        if first.shape != extent:
            raise ValueError(
                f"make_array_from_callback: the callback returned the shape {first.shape} for {index}; want {extent}"
            )
        shards += [first, *(device_put(data, place) for place in places[1:])]
    return make_array_from_single_device_arrays(shape, sharding, shards, dtype=dtype)
