"""What the namespace says of itself."""

from __future__ import annotations

import math
from typing import Any

from .._core.client import default_client
from .._core.device import Device
from .._core.transfer import as_target
from .._trace.tracing import canonical
from . import _data_types
from ._devices import Place
from ._promotion import DType, index_dtype
from ._shapes import MAX_RANK

__all__ = ["__array_api_version__", "__array_namespace_info__", "e", "inf", "nan", "newaxis", "pi"]

__array_api_version__ = "2025.12"
e, inf, nan, newaxis, pi = math.e, math.inf, math.nan, None, math.pi

_STANDARD = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"


class __array_namespace_info__:
    """The capabilities, devices and dtypes of `goarray.numpy`."""

    def capabilities(self) -> dict[str, bool | int]:
        """Boolean indexing and shapes that depend on values work outside `jit`."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        """The default client's first local device."""
        return self.devices()[0]

    def devices(self) -> list[Device]:
        """The default client's local devices."""
        return default_client().local_devices()

    def default_dtypes(self, *, device: Place = None) -> dict[str, DType]:
        """The default dtype of each kind, which follows `config.enable_x64`."""
        as_target("default_dtypes", device)
        return {
            "real floating": canonical(float),
            "complex floating": canonical(complex),
            "integral": canonical(int),
            "indexing": index_dtype(),
        }

    def dtypes(self, *, device: Place = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name, or those of a `kind` as `isdtype` takes it."""
        as_target("dtypes", device)
        found = {name: getattr(_data_types, name) for name in _STANDARD.split()}
        return {name: dtype for name, dtype in found.items() if kind is None or _data_types.isdtype(dtype, kind)}
