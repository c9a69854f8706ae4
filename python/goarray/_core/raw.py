"""Bytes as a device stores them, and host memory that devices reach directly."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .._base import extension as ext
from .._base.dtypes import as_dtype, as_shape, code_of
from .array import Array
from .device import Device, Memory
from .layout import layout_of
from .transfer import sharing_mode

if TYPE_CHECKING:
    from .client import Client
    from .host import NDArray


def as_bytes(op: str, data: Any, *, writable: bool = False) -> NDArray:
    """The memory of a contiguous ndarray or buffer, which the result keeps alive."""
    try:
        values = data if isinstance(data, np.ndarray) else np.asarray(memoryview(data))
    except TypeError:
        raise TypeError(f"{op}: got a {type(data).__name__}; want bytes, an ndarray or another buffer") from None
    if not values.flags.c_contiguous or values.dtype.hasobject:
        raise ValueError(f"{op}: the data has gaps, another order or objects; want C-contiguous numbers or bytes")
    if writable and not values.flags.writeable:
        raise ValueError(f"{op}: the destination is read-only; want one such as a bytearray")
    return np.asarray(values).reshape(-1).view(np.uint8)


def as_offset(op: str, name: str, value: Any) -> int:
    if not 0 <= operator.index(value) < 2**63:
        raise ValueError(f"{op}: the {name} is {value}; want 0 or more")
    return operator.index(value)


class RawBuffer:
    """An alias of a single-device array's bytes, in its layout and packed as the device has them.

    Writing changes the values of that array alone: not those of its clones, of views taken
    earlier, or of calls that have already been made.
    """

    __module__ = "goarray"

    def __init__(self, x: Array, /) -> None:
        if not isinstance(x, ext.native.ArrayImpl) or x._strings is not None:
            raise TypeError(f"RawBuffer: got {type(x).__name__}; want an Array of numbers")
        if len(devices := x.sharding._devices) != 1:
            raise ValueError(f"RawBuffer: the array lies on {len(devices)} devices; want one, such as a shard")
        self.array: Array = x
        self.memory: Memory = devices[0].memory(x.sharding.memory_kind)
        self.nbytes = (x.size * (layout_of(x).sub_byte_element_size_in_bits or 8 * x.itemsize) + 7) // 8

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        """Wait for the array, and return that many bytes, or all from the offset on."""
        offset = as_offset("RawBuffer.read", "offset", offset)
        size = max(self.nbytes - offset, 0) if size is None else as_offset("RawBuffer.read", "size", size)
        if size > self.nbytes:
            raise ValueError(f"RawBuffer.read: asked for {size} bytes, and {self.array._type()} has {self.nbytes}")
        self.read_into(data := bytearray(size), offset)
        return bytes(data)

    def read_into(self, out: Any, offset: int = 0) -> None:
        """Wait for the array, and fill a buffer with its bytes from the offset on."""
        op = "RawBuffer.read_into"
        data = as_bytes(op, out, writable=True)
        ext.native.facade_ReadRaw(self.array._handle, as_offset(op, "offset", offset), data.ctypes.data, data.size)

    def write(self, data: Any, offset: int = 0) -> None:
        """Wait for the array, and replace its bytes from the offset on."""
        op = "RawBuffer.write"
        raw = as_bytes(op, data)
        ext.native.facade_WriteRaw(self.array._handle, as_offset(op, "offset", offset), raw.ctypes.data, raw.size)


class DmaMapping:
    """Host memory that a client's devices reach directly, until `unmap` or the end of a `with` block."""

    __module__ = "goarray"

    def __init__(self, client: Client, memory: Any, /) -> None:
        data, native = as_bytes("dma_map", memory), ext.native
        self._handle: object = native.Handle(
            native.facade_DMAMap(client._handle, data.ctypes.data, data.size, native.lend(data))
        )

    def unmap(self) -> None:
        """No call may still be copying the memory. Unmapping twice is harmless."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.unmap()


def is_dma_mapped(client: Client, memory: Any) -> bool:
    data = as_bytes("is_dma_mapped", memory)
    return ext.native.facade_IsDMAMapped(client._handle, data.ctypes.data, data.size)


def import_pointer(
    device: Device,
    address: int,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,
    owner: object,
    mode: int,
) -> Array:
    native = ext.native
    request = ext.encode({"DType": code_of(dtype), "Shape": shape, "Address": address, "Strides": strides})
    made = native.facade_Import(device.client._handle, device._position, request, mode, native.lend(owner))
    return native.wrap(made, device._sharding, False)


def from_device_pointer(
    address: int, shape: tuple[int, ...], dtype: DTypeLike, device: Device, *, owner: object, copy: bool | None = None
) -> Array:
    """Make an array of dense row-major memory on a device. Nothing can check the address.

    Args:
        owner: What keeps the memory valid. The array holds it for as long as it shares the memory,
            which must not be written meanwhile.
        copy: As for `from_dlpack`.
    """
    op = "from_device_pointer"
    if not isinstance(device, Device):
        raise TypeError(f"{op}: the device is {device!r}; want a Device")
    mode = sharing_mode(op, copy)
    return import_pointer(
        device, as_offset(op, "address", address), as_dtype(dtype), as_shape(shape), None, owner, mode
    )
