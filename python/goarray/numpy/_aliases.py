"""NumPy's names for what the standard calls something else, or has only as an attribute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.array import Array
from . import _creation, _data_types, _elementwise, _logic, _manipulation, _power, _statistics, _transcendental
from ._array_like import ArrayLike, traced, with_shape
from ._devices import Place
from ._operation import operation
from ._promotion import check_dtype, check_same_kind
from ._reduction import flat
from ._sequences import operand
from ._shapes import as_int, check_axis

__all__ = [
    "absolute",
    "amax",
    "amin",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "around",
    "array",
    "bool_",
    "concatenate",
    "conjugate",
    "copy",
    "cumprod",
    "cumsum",
    "double",
    "dtype",
    "floating",
    "inexact",
    "int_",
    "integer",
    "intp",
    "invert",
    "iscomplexobj",
    "isscalar",
    "issubdtype",
    "left_shift",
    "mod",
    "ndarray",
    "ndim",
    "number",
    "power",
    "printoptions",
    "ravel",
    "right_shift",
    "set_printoptions",
    "shape",
    "single",
    "size",
    "swapaxes",
    "transpose",
    "true_divide",
]

absolute = _elementwise.abs
amax = _statistics.max
amin = _statistics.min
arccos = _transcendental.acos
arccosh = _transcendental.acosh
arcsin = _transcendental.asin
arcsinh = _transcendental.asinh
arctan = _transcendental.atan
arctan2 = _transcendental.atan2
arctanh = _transcendental.atanh
around = _elementwise.round
conjugate = _elementwise.conj
invert = _logic.bitwise_invert
left_shift = _logic.bitwise_left_shift
mod = _elementwise.remainder
power = _power.pow
right_shift = _logic.bitwise_right_shift
true_divide = _elementwise.divide

ndarray = Array
bool_ = _data_types.bool
int_ = intp = _data_types.int64
single = _data_types.float32
double = _data_types.float64

# These read no element, so NumPy's own serve.
dtype, issubdtype, isscalar, iscomplexobj = np.dtype, np.issubdtype, np.isscalar, np.iscomplexobj
number, integer, inexact, floating = np.number, np.integer, np.inexact, np.floating
shape, ndim, size = np.shape, np.ndim, np.size
printoptions, set_printoptions = np.printoptions, np.set_printoptions


def array(
    obj: Any, /, dtype: DTypeLike | None = None, *, copy: bool | None = True, ndmin: int = 0, device: Place = None
) -> Array:
    """`asarray` that copies by default, with axes of size 1 put in front until there are `ndmin`."""
    made = _creation.asarray(obj, dtype, device=device, copy=copy)
    missing = as_int("array", "ndmin", ndmin) - made.ndim
    return _manipulation.reshape(made, (1,) * missing + made.shape) if missing > 0 else made


def concatenate(
    arrays: Sequence[ArrayLike] | Array, /, axis: int | None = 0, *, dtype: DTypeLike | None = None
) -> Array:
    """`concat`, which also takes lists for arrays, and a dtype of their kind or a higher one for the result."""
    parts: Any = [operand(x) for x in arrays] if isinstance(arrays, list | tuple) else arrays
    if dtype is not None:
        wanted, parts = check_dtype("concatenate", dtype), [with_shape("concatenate", x) for x in parts]
        for x in parts:
            check_same_kind("concatenate", x.dtype, wanted)
        parts = [_data_types.astype(x, wanted) for x in parts]
    return _manipulation.concat(parts, axis=axis)


def copy(a: ArrayLike) -> Array:
    """An array with the same values, in memory of its own."""
    return array(a)


@operation("a")
def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The elements as a vector, by rows, or with "F" by columns."""
    return traced("ravel", a).ravel(order)


@operation("a")
def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """`permute_dims`, which by default reverses the axes."""
    return traced("transpose", a).transpose(axes)


@operation("a")
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """The array with those two axes exchanged."""
    x = traced("swapaxes", a)
    return x.swapaxes(check_axis("swapaxes", axis1, x.ndim), check_axis("swapaxes", axis2, x.ndim))


@operation("a")
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`cumulative_sum`, which without an axis runs over the flat array."""
    x = traced("cumsum", a)
    return _statistics.cumulative_sum(flat(x) if axis is None else x, axis=axis, dtype=dtype)


@operation("a")
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`cumulative_prod`, which without an axis runs over the flat array."""
    x = traced("cumprod", a)
    return _statistics.cumulative_prod(flat(x) if axis is None else x, axis=axis, dtype=dtype)
