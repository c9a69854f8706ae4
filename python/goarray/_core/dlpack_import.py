"""Importing arrays through DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base import extension as ext
from .._base.dtypes import as_dtype
from . import cuda
from .array import Array
from .defaults import defaults
from .device import Device
from .host import NDArray, narrows
from .interop import CPU, CUDA, CUDA_HOST, CUDA_MANAGED, FLOAT4, ROCM_HOST, TYPES
from .sharding import Sharding
from .transfer import SHARE, as_target, sharing_mode

_NAMES = {(code, bits, 1): name for name, (code, bits) in TYPES.items()}
_IS_PADDED = 4  # a flag: an element narrower than a byte has one to itself
_HOST_TYPES, _CUDA_TYPES = (CPU, CUDA_HOST, ROCM_HOST), (CUDA, CUDA_MANAGED)


def from_dlpack(x: Any, /, device: Device | Sharding | None = None, copy: bool | None = None) -> Array:
    """Make an array of an object with `__dlpack__`, or of a DLPack capsule.

    Args:
        device: Where the array goes. By default a CPU tensor goes to the default device, or with
            `copy=False` to the CPU, and a GPU tensor stays on its own. With a device, a tensor
            that no client can reach comes through the host, if its library can do that.
        copy: None shares the memory where it can, after which `x` must not be written. False
            shares it or raises BufferError. True copies, and has finished when it returns.
    """
    target, mode = as_target("from_dlpack", device), sharing_mode("from_dlpack", copy)
    if isinstance(x, Array) and x._strings is None:
        return ext.native.put_leaves((x,), (target,), bytes([mode]))[0].block_until_ready()
    capsule = _capsule_of(x, target, copy) if hasattr(x, "__dlpack__") else x
    address, (device_type, device_id), dl_type, shape, strides, flags = ext.native.dlpack_describe(capsule)
    if dl_type not in _NAMES:
        raise BufferError(
            f"from_dlpack: no dtype has DLPack's type code {dl_type[0]}, {dl_type[1]} bits and {dl_type[2]} lanes"
        )
    dtype = as_dtype(_NAMES[dl_type])
    if strides is not None:
        strides = tuple(stride * dtype.itemsize for stride in strides)
    if min(shape, default=1) < 0 or (not address and 0 not in shape):
        raise BufferError(f"from_dlpack: the tensor has the shape {shape} and the address {address:#x}; it is damaged")
    if dl_type[:2] == FLOAT4 and (device_type not in _HOST_TYPES or mode == SHARE):
        raise BufferError(f"from_dlpack: a tensor of {dtype} is unpacked on the host; want it there, and no copy=False")
    if device_type in _HOST_TYPES:
        if mode == SHARE and narrows(dtype):
            raise BufferError(f"from_dlpack: with enable_x64 off, {dtype} is converted, which copy=False forbids")
        if mode == SHARE and target is None and defaults.client.platform != "cpu":  # no GPU could share it
            target = defaults.of_platform("cpu").local_devices()[0]
        if dl_type[:2] == FLOAT4 and not flags & _IS_PADDED:
            host = _unpacked(capsule, address, shape, strides).view(dtype)
        else:
            host = ext.native.ndarray_at(capsule, address, dtype, shape, strides)
        (made,) = ext.native.put_leaves((host,), (target,), bytes([mode]))
    elif device_type in _CUDA_TYPES:
        memory = cuda.Memory(address, dtype, shape, strides, cuda.LEGACY_STREAM)
        ordinal = device_id if device_type == CUDA else None  # that of managed memory is always 0
        try:
            made = cuda.import_memory("from_dlpack", memory, capsule, ordinal, target, mode)
        except ValueError as error:
            raise BufferError(str(error)) from None
    else:
        raise BufferError(f"from_dlpack: the tensor is on DLPack's device type {device_type}; want the CPU or CUDA")
    ext.native.dlpack_consume(capsule)  # last, so that a failure leaves it usable
    return made.block_until_ready() if copy else made


def _unpacked(capsule: object, address: int, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> NDArray:
    """A byte for each 4-bit element. The strides count elements."""
    codes = np.empty(shape, np.uint8)
    if not codes.size:
        return codes
    if any(n > 1 and given != dense for n, given, dense in zip(shape, strides or (), codes.strides, strict=False)):
        raise BufferError(f"from_dlpack: 4-bit elements have the shape {shape} and strides {strides}; want row-major")
    pairs = ext.native.ndarray_at(capsule, address, codes.dtype, ((codes.size + 1) // 2,), None)
    flat = codes.reshape(-1)
    flat[::2], flat[1::2] = pairs & 15, pairs[: codes.size // 2] >> 4
    return codes


def _capsule_of(x: Any, target: Device | Sharding | None, copy: bool | None) -> object:
    device_type = x.__dlpack_device__()[0] if hasattr(x, "__dlpack_device__") else CPU
    on_gpu = device_type in _CUDA_TYPES
    basic: dict[str, Any] = {"stream": cuda.LEGACY_STREAM} if on_gpu else {}
    reachable = cuda.client_for(target).platform == "cuda" if on_gpu else device_type in _HOST_TYPES
    request = basic if reachable or target is None else {"dl_device": (CPU, 0)}
    try:
        return x.__dlpack__(**request, max_version=(1, 1), copy=False if copy is False else None)
    except TypeError:  # a producer from before DLPack 1.0
        return x.__dlpack__(**basic)
