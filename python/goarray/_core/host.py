"""Turns what is not a plain NumPy array into one, for a transfer or a call."""

import sys
from typing import Any

import numpy as np

from .._base import hints
from .._base.config import config
from .._base.dtypes import _NARROWER, dtype_of
from .array import Array

NDArray = np.ndarray[Any, np.dtype[Any]]


def to_host(value: object, wanted: int, position: int | str) -> tuple[NDArray, bool]:
    """Return `value` as an ndarray, and whether it is weakly typed.

    `wanted` is the dtype code of the program's parameter at that position, or 0 in a transfer.
    In place of the position, an argument may have a name.
    """
    if wanted and isinstance(value, Array) and value._is_traced:
        raise TypeError(
            f"{_argument(position)} is traced, and a program that is already compiled cannot join a trace; "
            "call it outside jit, or through pure_callback"
        )
    try:
        return _to_host(value.item() if isinstance(value, Array) else value, dtype_of(wanted) if wanted else None)
    except (TypeError, OverflowError) as error:
        if type(error) in (TypeError, OverflowError):
            error.args = (f"{_argument(position) if wanted else 'device_put'}: {error}",)
        raise


def _argument(position: int | str) -> str:
    return position if isinstance(position, str) else f"run: argument {position}"


def _to_host(value: object, parameter: np.dtype[Any] | None) -> tuple[NDArray, bool]:
    if is_number(value):
        return _scalar(value, parameter), not isinstance(value, bool)
    host = as_ndarray(value)
    if narrows(host.dtype) and (parameter is None or parameter.name != host.dtype.name):
        host = _cast(host, narrowed(host.dtype), "with enable_x64 off")
    return host, False


def is_number(value: object) -> bool:
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def narrows(dtype: np.dtype[Any]) -> bool:
    """Whether host values of this dtype become 32-bit on a device."""
    return not config.enable_x64 and dtype.name in _NARROWER


def narrowed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The 32-bit counterpart of a dtype that `narrows`."""
    return np.dtype(_NARROWER[dtype.name])


def as_ndarray(value: object) -> NDArray:
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise TypeError("a masked array would lose its mask on a device; pass its .filled() or its .data")
    if any(hasattr(value, name) for name in ("__array__", "__array_interface__", "__array_struct__")):
        return np.asarray(value)
    try:
        return np.asarray(memoryview(value))  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(
            f"a {type(value).__name__} is not an array; want an Array, a NumPy array, a Python number, "
            f"or an object with __array__ or the buffer protocol{hints.for_value(value)}"
        ) from None


def _rank(dtype: np.dtype[Any]) -> int:
    """The position in Python's tower of bool, int, float and complex."""
    return next(n for n, word in enumerate(("bool", "int", "float", "complex")) if word in dtype.name)


def _scalar(value: Any, parameter: np.dtype[Any] | None) -> NDArray:
    """A Python number takes a parameter's dtype if that is of its kind or a higher one."""
    kind = next(kind for kind in (bool, int, float, complex) if isinstance(value, kind))
    dtype = np.dtype(kind)
    if parameter is not None and kind is not bool and _rank(parameter) >= _rank(dtype):
        dtype = parameter
    elif narrows(dtype):
        dtype = narrowed(dtype)
    if _rank(dtype) == 1 and not -(2**63) <= value.real < 2**64:
        raise OverflowError(f"the number {value} does not fit {dtype}")
    return _cast(
        np.asarray(float(value.real) if kind is int and _rank(dtype) > 1 else kind(value)), dtype, "as a Python number"
    )


def _cast(host: NDArray, dtype: np.dtype[Any], why: str) -> NDArray:
    """Convert, rounding floats, but never wrapping an integer or leaving the range of a float."""
    if host.dtype == dtype:
        return host
    with np.errstate(all="ignore"):
        cast = host.astype(dtype)
        if _rank(dtype) == 1:
            lost = cast.astype(np.int64 if dtype.name[0] == "i" else np.uint64) != host
        else:
            lost = (np.isnan(host) != np.isnan(cast)) | (np.isinf(host) != np.isinf(cast))
            if dtype.name == "float4_e2m1fn":  # it has neither, and saturates at 6
                lost |= abs(host) >= 7
    if lost.any():
        raise OverflowError(f"the value {host[lost].flat[0]} does not fit {dtype}, the dtype that it takes {why}")
    return cast


def convert(values: NDArray, dtype: Any, copy: bool | None) -> NDArray:
    """The part of `__array__` that changes the dtype or copies."""
    return np.array(values, dtype=dtype, copy=copy)
