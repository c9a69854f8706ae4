"""Handles of values on devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._base import extension as ext
from .._base.dtypes import dtype_of
from .._core.array import Array
from .._core.client import Client
from .._core.hlo_sharding import HloSharding
from .._programs.executable import _sharding
from ._arguments import many, one


class Data:
    """A value on one device, or a sharded one on the virtual device. Dropping it frees the memory.

    It may start as a placeholder, which has a type and a place and gets its value from `assign`.
    """

    __module__ = "goarray.computation"
    __slots__ = ("__weakref__", "_handle", "_runtime")

    _handle: ext.native.Handle
    _runtime: Client

    def __init__(self) -> None:
        raise TypeError("make Data with a ComputationClient, as by transfer_to_device or create_data_placeholder")

    def _fact(self, name: str) -> Any:
        return ext.decode(ext.native.facade_DescribeData(self._handle))[name]

    @property
    def device(self) -> str:
        """A name such as "CPU:0", or `SPMD_DEVICE` for sharded data."""
        return str(self._fact("device"))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole value, or under `{manual}` of each device's."""
        return tuple(self._fact("shape"))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return dtype_of(self._fact("dtype"))

    @property
    def sharding(self) -> HloSharding | None:
        """None on a real device. Under "{manual}" each device has a value of this shape, and they may differ."""
        tiling = self._fact("tiling")
        return None if tiling is None else HloSharding.from_string(tiling)

    def has_value(self) -> bool:
        """False for a placeholder, and for data that was deleted or donated."""
        return bool(self._fact("has_value"))

    def assign(self, other: Data, /) -> None:
        """Take the value of `other`, which has the same dtype, shape, device and sharding. They share memory."""
        ext.native.facade_AssignData(self._handle, one("assign", "the value", other, Data)._handle)

    def to_array(self) -> Array:
        """An Array on the same memory, with a lifetime of its own."""
        made = ext.decode(ext.native.facade_DataToArray(self._handle))
        devices = tuple(self._runtime._devices[n] for n in made["devices"])
        return ext.native.wrap(made["handle"], _sharding(devices, made["tiling"], made["memory_kind"], None), False)

    def unsafe_buffer_pointer(self) -> int:
        """The device address of data on a real device. It holds only while the data keeps its value."""
        return ext.native.facade_DataPointer(self._handle)

    def on_ready(self, callback: Callable[[Exception | None], object], /) -> None:
        """Once every shard is ready, call `callback` with the failure of the work behind it, or None.

        It runs as those of `Array.on_ready` do: on a helper thread, or at once.
        """
        if not callable(callback):
            raise TypeError(f"on_ready: the callback is {callback!r}; want a function of an exception or None")
        handle = ext.native.facade_DataReadySignal(self._runtime._handle, self._handle)
        signal = ext.native.wrap(handle, self._runtime.local_devices()[0]._sharding, False)
        signal.on_ready(lambda ended: callback(_failure(ended)))

    def delete(self) -> None:
        """Let go of the value now, and for good."""
        ext.native.facade_DeleteData(self._handle)

    def __repr__(self) -> str:
        return f"<Data {self._fact('text')}{'' if self.has_value() else ', with no value'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("Data cannot be pickled or copied; use to_array, or assign it to a placeholder")


def _failure(ended: Array) -> Exception | None:
    try:
        ended.block_until_ready()
    except Exception as error:
        return error.with_traceback(None)
    return None


def own(runtime: Client, handle: int) -> Data:
    data = object.__new__(Data)
    data._handle, data._runtime = ext.native.Handle(handle), runtime
    return data


def own_all(runtime: Client, reply: str) -> list[Data]:
    return [own(runtime, handle) for handle in ext.decode(reply)]


class Batch:
    """A list of Data. `request` names their handles, so it holds only while this lives."""

    __slots__ = ("_data", "request")

    def __init__(self, op: str, what: str, values: object) -> None:
        self._data = many(op, what, values, Data)
        self.request = str([int(data._handle) for data in self._data])  # as JSON, and quicker

    def __len__(self) -> int:
        return len(self._data)
