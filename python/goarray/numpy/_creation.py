"""Functions that make arrays. Without `device`, a new array is uncommitted, on the default device."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.array import Array
from .._core.avals import ShapedArray
from .._core.dlpack_import import from_dlpack
from .._core.host import as_ndarray, is_number, to_host
from .._core.operators import xp
from .._core.transfer import COPY, SHARE, as_target, device_put, put_exactly, sharding_of
from .._trace.tracing import Tracer, canonical, current, host_constant, integer_range
from ._data_types import astype
from ._devices import Place, moved
from ._operation import Operand, operation, shaped
from ._promotion import (
    INTEGER,
    REAL,
    DType,
    check_dtype,
    check_keeps_imaginary,
    convert,
    kind,
    promote,
    require,
    strong,
)
from ._sequences import holds_array
from ._shapes import as_int, broadcast, check_shape, constant, iota, reshaped, stretch

__all__ = [
    "arange",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]

Sizes = int | Sequence[int]


def _dtype_or(op: str, dtype: DTypeLike | None, default: DTypeLike) -> DType:
    return check_dtype(op, default if dtype is None else dtype)


def asarray(obj: Any, /, dtype: DTypeLike | None = None, *, device: Place = None, copy: bool | None = None) -> Array:
    """An array of an Array, host data, a number, or nested sequences of these.

    Host memory is copied, unless `copy` is False: then it is shared, or there is a ValueError.
    """
    if copy not in (True, False, None):
        raise TypeError(f"asarray: copy is {copy!r}; want True, False or None")
    target = as_target("asarray", device)
    if isinstance(obj, list | tuple) and holds_array(obj):
        if copy is False:
            raise ValueError("asarray: a sequence of arrays has to be copied; want copy=None or True")
        obj = xp.stack([_row(item, dtype) for item in obj])
    if isinstance(obj, Array):
        return _from_array(obj, dtype, device, copy)
    wanted = None if dtype is None else check_dtype("asarray", dtype)
    is_made = is_number(obj) or (isinstance(obj, Sequence) and not _is_buffer(obj))
    host = np.asarray(obj, wanted) if is_made else _viewed(obj)
    if host.dtype.kind == "T":
        return device_put(host, target)  # type: ignore[no-any-return]
    check_dtype("asarray", host.dtype)
    if wanted is not None:
        check_keeps_imaginary("asarray", host.dtype, wanted)
    cast = to_host(host, 0, 0)[0] if wanted is None else host.astype(wanted, copy=False)
    if copy is False and (is_made or cast is not host):
        raise ValueError(
            f"asarray: a {type(obj).__name__} has to be copied to become {cast.dtype}; want copy=None or True"
        )
    if current():
        return moved("asarray", host_constant(cast), device)
    try:
        return put_exactly(cast, target, SHARE if copy is False else COPY)
    except BufferError as error:
        raise ValueError(f"asarray: copy is False, but {error}") from error


def _row(item: Any, dtype: DTypeLike | None) -> Any:
    """An item of a sequence that holds arrays. It takes `dtype` first, so that promotion cannot round it."""
    if is_number(item):
        return item if dtype is None else np.asarray(item, check_dtype("asarray", dtype)).item()
    return item if isinstance(item, Array) and dtype is None else asarray(item, dtype=dtype)


def _is_buffer(obj: object) -> bool:
    try:
        memoryview(obj)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def _viewed(obj: object) -> np.ndarray[Any, Any]:
    try:
        return as_ndarray(obj)
    except TypeError as error:
        raise TypeError(f"asarray: {error}") from None


def _from_array(x: Array, dtype: DTypeLike | None, device: Place, copy: bool | None) -> Array:
    if dtype is not None and (wanted := check_dtype("asarray", dtype)) != x.dtype:
        if copy is False:
            raise ValueError(f"asarray: {x.dtype} has to be copied to become {wanted}; want copy=None or True")
        return astype(x, wanted, device=device)
    if type(x) is Tracer and not x.weak_type and device is None and not copy:
        x.value  # noqa: B018  (raises if it has escaped)
        return x
    if isinstance(x, Tracer) or (current() and device is not None):
        return moved("asarray", strong(x), device)
    if x.weak_type:
        x = x._rewrap("asarray", ShapedArray(x.shape, x.dtype), x.sharding, committed=x.committed)
    if (
        copy is False
        and device is not None
        and not sharding_of(as_target("asarray", device)).is_equivalent_to(x.sharding, x.ndim)
    ):
        raise ValueError(f"asarray: an array on {x.device} has to be copied to reach {device}; want copy=None or True")
    return device_put(x, device, may_alias=False) if copy else moved("asarray", x, device)


@operation("fill_value", "beside")
def _full(
    op: str, shape: Any, dtype: Any, device: Place, known: int | None, fill_value: Any = None, beside: Any = None
) -> Array:
    """Fill with `known`, or else with `fill_value`. `beside` only brings the program to its client."""
    sizes = check_shape(op, shape)
    if known is not None:
        return moved(op, constant(known, _dtype_or(op, dtype, float), sizes), device)
    if fill_value is None:
        raise TypeError(f"{op}: the fill value is None; want a number")
    wanted = _dtype_or(op, dtype, fill_value.dtype)
    check_keeps_imaginary(op, fill_value.dtype, wanted)
    return moved(op, xp.broadcast_to(convert(fill_value, wanted), sizes), device)


def full(shape: Sizes, fill_value: Operand, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """An array of one value, or of an array that broadcasts to the shape."""
    return _full("full", shape, dtype, device, None, fill_value)


def zeros(shape: Sizes, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """An array of zeros, by default of the default float."""
    return _full("zeros", shape, dtype, device, 0)


def ones(shape: Sizes, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """An array of ones, by default of the default float."""
    return _full("ones", shape, dtype, device, 1)


def empty(shape: Sizes, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """The same as `zeros`: no program gives unset memory."""
    return _full("empty", shape, dtype, device, 0)


def _like(op: str, x: Any, fill_value: Any, dtype: DTypeLike | None, device: Place, known: int | None) -> Array:
    x = shaped(op, x)
    beside = x if isinstance(x, Array) and not isinstance(x, Tracer) and device is None else None
    if beside is not None and beside.committed:
        device, beside = beside.sharding, None
    if dtype is None:
        dtype = x.dtype if isinstance(x, Array) else canonical(x.dtype)
    return _full(op, x.shape, dtype, device, known, fill_value, beside)


def full_like(x: Array, /, fill_value: Operand, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """`full` with the shape of `x`, and by default its dtype and its sharding."""
    return _like("full_like", x, fill_value, dtype, device, None)


def zeros_like(x: Array, /, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """Zeros with the shape, dtype and place of `x`."""
    return _like("zeros_like", x, None, dtype, device, 0)


def ones_like(x: Array, /, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """Ones with the shape, dtype and place of `x`."""
    return _like("ones_like", x, None, dtype, device, 1)


def empty_like(x: Array, /, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """An array with the shape, dtype and place of `x`. It holds zeros."""
    return _like("empty_like", x, None, dtype, device, 0)


@operation()
def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None, *, device: Place = None
) -> Array:
    """Numbers from `start` up to but without `stop`, or from 0 up to `start`."""
    given = (0, start, step) if stop is None else (start, stop, step)
    if not all(isinstance(n, numbers.Real) for n in given):
        raise TypeError(f"arange: the start, stop and step are {given}; want real numbers")
    if not step or not all(map(math.isfinite, given)):
        raise ValueError(f"arange: the start, stop and step are {given}; want finite numbers, and a step other than 0")
    start, stop, step = given
    is_whole = all(isinstance(n, numbers.Integral) for n in given)
    wanted = _dtype_or("arange", dtype, int if is_whole else float)
    require("arange", wanted, REAL + "c")
    count = max(-((int(start) - int(stop)) // int(step)) if is_whole else math.ceil((stop - start) / step), 0)
    if kind(wanted) not in INTEGER:
        wide = np.dtype(np.float64 if wanted in (np.float64, np.complex128) else canonical(float))
        values = iota([count], 0, wide) * constant(float(step), wide) + constant(float(start), wide)
        return moved("arange", convert(values, wanted), device)
    if start != int(start) or step != int(step):
        raise TypeError(f"arange: the start and step are {start} and {step}; want whole numbers for {wanted}")
    start, step, (low, high) = int(start), int(step), integer_range(wanted)
    if count and not all(low <= n <= high for n in (start, start + (count - 1) * step)):
        raise OverflowError(f"arange: the numbers from {start} to {start + (count - 1) * step} do not fit {wanted}")
    ring = np.dtype(np.uint64 if wanted.itemsize == 8 else np.uint32)  # a negative step wraps around
    first, stride = (constant(n % 2 ** (8 * ring.itemsize), ring) for n in (start, step))
    return moved("arange", convert(iota([count], 0, ring) * stride + first, wanted), device)


@operation("start", "stop")
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: Place = None,
) -> Array:
    """`num` evenly spaced numbers. Arrays as the ends add their axes after the first."""
    (count,) = check_shape("linspace", as_int("linspace", "num", num))
    first, last = broadcast("linspace", *promote("linspace", start, stop, inexact=True))
    wanted = _dtype_or("linspace", dtype, first.dtype)
    require("linspace", wanted, "c" if kind(first.dtype) == "c" else "fc")
    position = iota([count, *first.shape], 0, canonical(int))
    steps = max(count - 1 if endpoint else count, 1)
    wide = xp.result_type(first.dtype, wanted, np.float32)
    first, last = convert(first, wide), convert(last, wide)
    stride = last / steps - first / steps  # the difference itself may overflow
    near = xp.where(xp.isfinite(last - first), (last - first) / steps, stride)
    values = xp.where(position == 0, first, convert(position, wide) * near + first)
    if endpoint and count > 1:
        values = xp.where(position == steps, last, values)
    return moved("linspace", convert(values, wanted), device)


def _diagonals(op: str, shape: Sequence[int], k: int) -> tuple[Array, int]:
    """The diagonal that each element of the matrices lies on, and `k` brought within their range."""
    dtype = np.int32 if max(shape[-2:]) < 2**31 - 1 else np.int64
    offset = min(max(as_int(op, "k", k), -shape[-2] - 1), shape[-1] + 1)
    return iota(shape, len(shape) - 1, dtype) - iota(shape, len(shape) - 2, dtype), offset


@operation()
def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: DTypeLike | None = None, device: Place = None
) -> Array:
    """Ones on diagonal `k`, which is above the main one if positive, and zeros elsewhere."""
    diagonal, k = _diagonals("eye", check_shape("eye", (n_rows, n_rows if n_cols is None else n_cols)), k)
    return moved("eye", convert(diagonal == k, _dtype_or("eye", dtype, float)), device)


def _triangle(op: str, x: Array, k: int, *, lower: bool) -> Array:
    if x.ndim < 2:
        raise ValueError(f"{op}: got {x._type()}; want at least 2 axes")
    diagonal, k = _diagonals(op, x.shape, k)
    return xp.where(diagonal <= k if lower else diagonal >= k, x, constant(0, x.dtype))  # type: ignore[no-any-return]


@operation("x")
def tril(x: Array, /, k: int = 0) -> Array:
    """The matrices with zeros above diagonal `k`."""
    return _triangle("tril", x, k, lower=True)


@operation("x")
def triu(x: Array, /, k: int = 0) -> Array:
    """The matrices with zeros below diagonal `k`."""
    return _triangle("triu", x, k, lower=False)


@operation("arrays")
def meshgrid(*arrays: Array, indexing: str = "xy") -> list[Array]:
    """Each vector broadcast along an axis of its own. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is {indexing!r}; want 'xy' or 'ij'")
    axes = list(range(len(arrays)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = 1, 0
    shape = [arrays[axis].size for axis in axes]
    return [strong(stretch(reshaped(x, [x.size]), shape, [axis])) for x, axis in zip(arrays, axes, strict=True)]
