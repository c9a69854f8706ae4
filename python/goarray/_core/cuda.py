"""Importing GPU memory, as the CUDA array interface or DLPack describes it."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base import extension as ext
from .._base.dtypes import as_shape
from . import cuda_driver
from .array import Array
from .client import Client, default_client
from .device import Device
from .interop import has_typestr
from .raw import import_pointer
from .sharding import Sharding
from .transfer import ALIAS, SHARE, as_target, sharding_of, sharing_mode

LEGACY_STREAM = 1  # CUDA's default stream, as both protocols name it


class Memory(NamedTuple):
    """An array in a GPU's memory."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes
    stream: int | None  # whose work must end before it is read


def parse(interface: object) -> Memory:
    """Check a CUDA array interface. Its strides are left to the runtime."""
    op = "from_cuda_array_interface"
    if not isinstance(interface, Mapping):
        raise TypeError(
            f"{op}: got a {type(interface).__name__}; want an object with __cuda_array_interface__, or that dict"
        )
    for key in ("data", "shape", "typestr", "version"):
        if key not in interface:
            raise ValueError(f"{op}: the interface has no {key!r}")
    if interface["version"] not in (0, 1, 2, 3):
        raise ValueError(f"{op}: the interface has version {interface['version']!r}; want 0 to 3")
    if interface.get("mask") is not None:
        raise ValueError(f"{op}: the interface has a mask, which an Array cannot keep")
    shape, dtype = as_shape(interface["shape"]), np.dtype(interface["typestr"])
    if not has_typestr(dtype) or not dtype.isnative:
        raise TypeError(f"{op}: the typestr is {interface['typestr']!r}; want a little-endian number or bool")
    match interface["data"]:
        case (None, _) if interface["version"] < 2 and 0 in shape:  # they left an empty array's address open
            address = 0
        case (int(address), _) if 0 <= address < 2**64:
            pass
        case data:
            raise ValueError(f"{op}: the data is {data!r}; want an address and a read-only flag")
    if not address and 0 not in shape:
        raise ValueError(f"{op}: the address is null, and the shape {shape} is not empty")
    strides = interface.get("strides")
    strides = None if strides is None or not address else tuple(map(operator.index, strides))
    if strides is not None and (len(strides) != len(shape) or any(abs(stride) >= 2**63 for stride in strides)):
        raise ValueError(f"{op}: the shape is {shape} and the strides {strides}; want one for each axis")
    # Only version 3 can name a stream. The others' producers, PyTorch among them, count on the default one.
    stream = None if not address else interface.get("stream") if interface["version"] == 3 else LEGACY_STREAM
    if stream is not None and not 0 < (stream := operator.index(stream)) < 2**64:
        raise ValueError(f"{op}: the stream is {stream}; want None, 1, 2 or the address of a stream")
    return Memory(address, dtype, shape, strides, stream)


def from_cuda_array_interface(x: Any, /, *, device: Device | Sharding | None = None, copy: bool | None = None) -> Array:
    """Make an array of an object with `__cuda_array_interface__`, once its stream's work has ended.

    `device` and `copy` are as for `from_dlpack`. The array keeps `x` alive while it shares its
    memory; if `x` is the interface's dict itself, that is up to the caller.
    """
    op = "from_cuda_array_interface"
    target, mode = as_target(op, device), sharing_mode(op, copy)
    return import_memory(op, parse(getattr(x, "__cuda_array_interface__", x)), x, None, target, mode)


def client_for(target: Device | Sharding | None) -> Client:
    """The client that imports GPU memory on its way to a target. It can only if its platform is CUDA."""
    client = sharding_of(target)._devices[0].client
    return client if client.platform == "cuda" else default_client()


def import_memory(
    op: str, memory: Memory, owner: object, ordinal: int | None, target: Device | Sharding | None, mode: int
) -> Array:
    """Import memory that `owner` keeps alive, from the GPU with that ordinal, or the one that holds it."""
    if (client := client_for(target)).platform != "cuda":
        raise ValueError(f"{op}: the memory is on a CUDA GPU, and the client is {client}; install goarray's cuda extra")
    if ordinal is None:
        ordinal = (
            cuda_driver.device_of(memory.address) if memory.address else client.local_devices()[0].local_hardware_id
        )
    home = next((d for d in client.local_devices() if d.local_hardware_id == ordinal), None)
    if home is None:
        raise ValueError(f"{op}: the memory is on GPU {ordinal}, which {client} does not have")
    if memory.stream is not None:
        cuda_driver.synchronize(ordinal, memory.stream)
    made = import_pointer(home, memory.address, memory.dtype, memory.shape, memory.strides, owner, mode)
    if target is None or target is home:
        return made
    return ext.native.put_leaves((made,), (target,), bytes([SHARE if mode == SHARE else ALIAS]))[0].block_until_ready()
