"""What a trace needs of an export, to make it a part of its own program."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import extension as ext
from .._base.dtypes import code_of, dtype_of
from .._core.array import Array
from .._core.avals import ShapedArray
from .._core.device import Device
from .._core.host import NDArray
from .._programs.executable import _sharding
from .export_file import ExportFile


class Program(NamedTuple):
    """exported.Callee in Go."""

    handle: Any
    before: list[NDArray]
    weights: list[Array]


class Callee:
    def __init__(self, function: Any, file: ExportFile, devices: Sequence[Device]) -> None:
        self.function, self.file, self.devices = function, file, tuple(devices)

    def program(self, inputs: Sequence[ShapedArray]) -> Program:
        types = [{"DType": code_of(x.dtype), "Shape": x.shape} for x in inputs]
        handle = ext.native.Handle(ext.native.facade_FunctionCallee(self.function, ext.encode(types)))
        before, count = ext.decode(ext.native.facade_DescribeCallee(handle))
        weights = [self._weight(ext.native.facade_CalleeWeight(handle, i)) for i in range(count)]
        return Program(handle, [np.array(value, dtype_of(code)) for code, value in before], weights)

    def _weight(self, handle: int) -> Array:
        x: Array = ext.native.wrap(handle, self.devices[0]._sharding, False)
        sharding = _sharding(self.devices, *ext.decode(ext.native.facade_DescribeSharding(x._handle)))
        return x._rewrap("jit", x.aval, sharding, committed=False)
