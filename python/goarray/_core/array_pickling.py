"""Pickling arrays.

The placement is stored as plain data, not as Device objects, so that an array can still be
restored where its devices are missing.
"""

import pickle
import warnings
from typing import Any

import numpy as np

from .. import _pickling
from .._base.dtypes import as_dtype, is_token
from .array import Array
from .avals import ShapedArray
from .client import MissingDeviceError, find_device, is_at_home
from .hlo_sharding import HloSharding
from .mesh import PartitionSpec, make_mesh
from .sharding import GSPMDSharding, NamedSharding, Sharding, SingleDeviceSharding
from .transfer import put_exactly


def reduce(x: Array, protocol: int) -> tuple[Any, ...]:
    if is_token(x._code):
        raise TypeError("a token cannot be pickled")
    values = np.asarray(x.clone())  # the clone keeps any host copy, so that x does not
    data: object = values
    if x._strings is None:
        raw = values.reshape(-1).view(np.uint8)
        data = pickle.PickleBuffer(raw.data) if protocol >= 5 else raw.tobytes()
    dtype = x.dtype.name if x._strings is None else None
    return _pickling.reduce("Array", data, dtype, x.shape, x.weak_type, x.committed, _describe(x.sharding))


def _describe(sharding: Sharding) -> tuple[Any, ...]:
    geometry: object = None
    if isinstance(sharding, NamedSharding):
        geometry = sharding.mesh.axis_sizes, sharding.mesh.axis_names, tuple(sharding.spec)
    elif isinstance(sharding, GSPMDSharding):
        geometry = str(sharding._tiling)
    client = sharding._devices[0].client
    return client._token, client.platform, [device.id for device in sharding._devices], sharding.memory_kind, geometry


def _sharding(token: str, platform: str, ids: list[int], kind: str, geometry: Any) -> Sharding:
    devices = [find_device(token, platform, n) for n in ids]
    if geometry is None:
        return SingleDeviceSharding(devices[0], memory_kind=kind)
    if isinstance(geometry, str):
        return GSPMDSharding(devices, HloSharding.from_string(geometry), memory_kind=kind)
    sizes, names, spec = geometry
    return NamedSharding(make_mesh(sizes, names, devices=devices), PartitionSpec(*spec), memory_kind=kind)


def restore(
    data: Any, dtype: str | None, shape: tuple[int, ...], weak_type: bool, committed: bool, place: tuple[Any, ...]
) -> Array:
    values = data if dtype is None else np.frombuffer(data, np.uint8).view(as_dtype(dtype)).reshape(shape)
    sharding: Sharding | None = None
    try:
        if committed or dtype is None or is_at_home(*place[:2]):  # any other may as well be on a GPU
            sharding = _sharding(*place)
    except MissingDeviceError as error:
        if committed:
            warnings.warn(f"{error}. The array is on the default device instead, uncommitted.", stacklevel=3)
        committed = False
    x = put_exactly(values, sharding)
    return x._rewrap("unpickle", ShapedArray(shape, x.dtype, weak_type), x.sharding, committed=committed)
