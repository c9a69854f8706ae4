"""Lending an array's memory to other libraries, through DLPack and the CUDA array interface."""

from __future__ import annotations

import operator
import weakref
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base import extension as ext
from .._base.dtypes import dtype_of, is_token
from .guards import unguarded

if TYPE_CHECKING:
    from .array import Array

CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13  # DLDeviceType
_GPU_TYPES = {"cuda": CUDA, "rocm": ROCM}
_READ_ONLY, _IS_COPIED = 1, 2
_pins: dict[tuple[int, int], ext.native.Handle] = {}  # by the id of the array, and the address

# The type code and the bits of each dtype that DLPack has.
FLOAT4 = (17, 4)  # two to a byte, the first in the low bits
TYPES = {
    "float4_e2m1fn": FLOAT4,
    "bool": (6, 8),
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
    **{
        f"float8_{kind}": (code, 8)
        for code, kind in enumerate(
            ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"), 7
        )
    },
}


@cache
def _type_of(code: int) -> tuple[int, int] | None:
    return None if is_token(code) else TYPES.get(dtype_of(code).name)


def device_of(x: Array) -> tuple[int, int]:
    devices = x.sharding._devices
    platform = devices[0].client.platform
    if platform == "cpu":
        return CPU, 0
    if platform not in _GPU_TYPES or len(devices) > 1 or x.sharding.memory_kind != "device":
        raise BufferError(f"DLPack has no device for an array on {x.sharding}; export a shard, or ask for the CPU")
    return _GPU_TYPES[platform], devices[0].local_hardware_id


def capsule(
    x: Array,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """The values are complete when this returns, so they are ready for any stream."""
    dl_type = _type_of(x._code)
    if dl_type is None or x._strings is not None:
        raise BufferError(f"__dlpack__: DLPack has no type for the elements of {x._type()}; use np.asarray(x)")
    wanted = device_of(x) if dl_device is None else _pair("dl_device", dl_device)
    if wanted != (CPU, 0) and wanted != device_of(x):
        raise BufferError(
            f"__dlpack__: dl_device is {dl_device}; want the array's own, {device_of(x)}, or the CPU, (1, 0)"
        )
    versioned = max_version is not None and _pair("max_version", max_version)[0] >= 1
    if stream is not None:
        _check_stream(stream, wanted[0])
    if dl_type == FLOAT4:
        if copy is not None and not copy:
            raise BufferError(f"__dlpack__: exporting {x._type()} takes a copy, which copy=False forbids")
        packed = _packed(x)
        held, address = ext.native.view(packed) if wanted[0] == CPU else pin(packed)
        flags = _IS_COPIED if copy else _READ_ONLY | _IS_COPIED
        return ext.native.dlpack_export(x, held, address, wanted, dl_type, flags if versioned else None)
    devices = x.sharding._devices
    # A CPU client without fast paths pins its memory, as a GPU client does.
    pinned = not x._in_place and len(devices) == 1 and (wanted[0] != CPU or devices[0].client.platform == "cpu")
    reordered = pinned and x.ndim > 1 and x.layout.major_to_minor != tuple(range(x.ndim))
    shared = (pinned and not reordered) or x._in_place
    if not shared and copy is not None and not copy:
        what = f"with {x.layout}" if reordered else f"on {x.sharding}"
        raise BufferError(f"__dlpack__: exporting an array {what} takes a copy, which copy=False forbids")
    flags = _IS_COPIED if copy else _READ_ONLY if shared else _READ_ONLY | _IS_COPIED
    if flags & _IS_COPIED:  # it is the consumer's alone, so it cannot be the host copy that x keeps
        x = x.__deepcopy__(None) if shared or reordered else x.clone()
    held, address = pin(x) if pinned else ext.native.view(x)
    return ext.native.dlpack_export(x, held, address, wanted, dl_type, flags if versioned else None)


def _packed(x: Array) -> Array:
    """The elements of a float4 array as DLPack has them, in bytes on one of its devices."""
    with unguarded():
        codes = np.asarray(x.clone()).reshape(-1).view(np.uint8)  # a clone, or x would keep the host copy
        pairs = codes[::2] & 15
        pairs[: codes.size // 2] |= codes[1::2] << 4
        device = next(device for device in x.sharding._devices if device.is_addressable)
        packed: Array = ext.native.put_leaves((pairs,), (device,), bytes(1))[0]
    return packed


def pin(x: Array) -> tuple[ext.native.Handle, int]:
    """Wait for a single-device array, and return what keeps its memory, and the address."""
    held = ext.native.Handle(ext.native.facade_Pin(x._handle))
    return held, ext.native.facade_PinAddress(held)


def _pair(name: str, value: tuple[int, int]) -> tuple[int, int]:
    try:
        first, second = map(operator.index, value)
    except (TypeError, ValueError):
        raise TypeError(f"__dlpack__: {name} is {value!r}; want None or a pair of integers") from None
    return first, second


def _check_stream(stream: int, device_type: int) -> None:
    if device_type == CPU:
        if stream != -1:  # "do not synchronize", which some consumers pass for any device
            raise ValueError(f"__dlpack__: the stream is {stream!r}; want None for the CPU")
    elif not isinstance(stream, int) or stream < -1 or (stream == 0 and device_type == CUDA):
        raise ValueError(f"__dlpack__: the stream is {stream!r}; want None, -1, 1, 2 or the address of a stream")


def has_typestr(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" and dtype.type.__module__ == "numpy"


def cuda_interface(x: Array) -> dict[str, Any]:
    name = "__cuda_array_interface__"
    devices = x.sharding._devices
    if devices[0].client.platform not in _GPU_TYPES:
        raise AttributeError(f"{name} is for an array on a GPU, and this one is on {devices[0]}")
    if len(devices) > 1:
        raise AttributeError(f"{name} is for an array with one shard, and this one has {len(devices)}")
    if not has_typestr(x.dtype) or is_token(x._code):
        raise AttributeError(f"{name} has no type for the elements of {x._type()}; use DLPack")
    # A consumer keeps only x, so the memory must outlast its deletion or donation. Pinning
    # waits for the values, so there is no stream to report.
    try:
        held, address = pin(x)
    except BufferError as refusal:  # which hasattr would let through
        raise AttributeError(f"{name}: {refusal}; use DLPack") from None
    if _pins.setdefault((id(x), address), held) is held:
        weakref.finalize(x, _pins.pop, (id(x), address))
    return {"version": 2, "shape": x.shape, "typestr": x.dtype.str, "data": (address, True), "strides": None}
