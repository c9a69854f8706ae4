"""Checks the Python types of arguments, and puts them in the facade's form. Go checks their values."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from .._base import extension as ext
from .._base.dtypes import code_of
from .._core.hlo_sharding import HloSharding
from .._core.host import NDArray, as_ndarray, to_host

T = TypeVar("T")


def one(op: str, what: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{op}: {what} is a {type(value).__name__}; want a {kind.__name__}")
    return value


def many(op: str, what: str, values: object, kind: type[T]) -> list[T]:
    """A batch. An array or a str in its place would be taken apart, so it is refused."""
    if not isinstance(values, list) and (
        not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping) or hasattr(values, "__array__")
    ):
        raise TypeError(f"{op}: got a {type(values).__name__} as the {what}s; want a list of them")
    return [value if isinstance(value, kind) else one(op, f"{what} {i}", value, kind) for i, value in enumerate(values)]


def text(op: str, what: str, value: object) -> str:
    return json.dumps(one(op, what, value, str))


def device_name(op: str, device: object) -> str:
    """The runtime takes "" for None."""
    if not isinstance(device, str | None):
        raise TypeError(f"{op}: the device is {device!r}; want a name such as 'CPU:0'")
    return device or ""


def device_names(op: str, devices: object) -> list[str]:
    return [] if devices is None else many(op, "device name", devices, str)


def tiling(op: str, sharding: object) -> HloSharding | None:
    if isinstance(sharding, str):
        return HloSharding.from_string(sharding)
    if not isinstance(sharding, HloSharding | None):
        raise TypeError(f"{op}: the sharding is {sharding!r}; want an HloSharding, or text such as '{{replicated}}'")
    return sharding


def tiling_handle(sharding: HloSharding | None) -> int:
    return 0 if sharding is None else int(sharding._handle)


def for_each(op: str, what: str, given: object, count: int) -> list[object]:
    """One choice for a whole batch, or one for each of its items."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given] * count
    if len(choices := list(given)) != count:
        raise ValueError(f"{op}: got {count} values and {len(choices)} {what}s; want one for each, or one for all")
    return choices


class Sources:
    """Host values and their places. `request` points into them, so it holds only while this lives."""

    def __init__(self, op: str, values: object, devices: object, shardings: object) -> None:
        self._hosts = [_host(op, i, value) for i, value in enumerate(many(op, "value", values, object))]
        names = [device_name(op, device) for device in for_each(op, "device", devices, len(self._hosts))]
        self._tilings = [tiling(op, sharding) for sharding in for_each(op, "sharding", shardings, len(self._hosts))]
        self.request = ext.encode(
            [
                _describe(host) | {"Device": name, "Tiling": tiling_handle(sharding)}
                for host, name, sharding in zip(self._hosts, names, self._tilings, strict=True)
            ]
        )


def _host(op: str, i: int, value: object) -> NDArray:
    try:
        host = to_host(as_ndarray(value) if isinstance(value, ext.native.ArrayImpl) else value, 0, 0)[0]
        code_of(host.dtype)
    except (TypeError, OverflowError) as error:
        error.args = (f"{op}: value {i}: {str(error).removeprefix('device_put: ')}",)
        raise
    return host


def _describe(host: NDArray) -> dict[str, Any]:
    low, high = np.lib.array_utils.byte_bounds(host) if host.size else (0, 0)
    return {
        "DType": code_of(host.dtype),
        "Shape": host.shape,
        "Strides": host.strides if host.size else None,
        "Address": low,
        "Size": high - low,
        "Offset": host.ctypes.data - low if host.size else 0,
        "BigEndian": host.dtype.isnative == (sys.byteorder == "big"),
    }
