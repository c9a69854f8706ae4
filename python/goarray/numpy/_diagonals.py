"""Diagonals of matrices, and matrices of diagonals."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from .._core.array import Array
from .._core.operators import xp
from ._array_like import ArrayLike, traced, with_shape
from ._devices import Place
from ._operation import operation
from ._reduction import padded, position_dtype
from ._shapes import as_int, check_axes, constant, iota

__all__ = ["diag", "diagonal", "fill_diagonal", "identity", "trace"]


def _diagonal(op: str, a: ArrayLike, offset: int, axis1: int, axis2: int) -> Array:
    x, k = traced(op, a), as_int(op, "the offset", offset)
    if x.ndim < 2:
        raise ValueError(f"{op}: got {x._type()}; want at least 2 axes")
    stacked = xp.moveaxis(x, check_axes(op, (axis1, axis2), x.ndim), (-2, -1))
    *batch, rows, columns = stacked.shape
    top, left = max(-k, 0), max(k, 0)
    count = max(min(rows - top, columns - left), 0)
    if not count or not x.size:
        return constant(0, x.dtype, (*batch, count))
    steps = iota([count], 0, position_dtype(max(rows, columns)))
    return stacked[..., steps + top, steps + left]


@operation("a")
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The elements at `[i, i + offset]` of two axes, along a new last axis that replaces them."""
    return _diagonal("diagonal", a, offset, axis1, axis2)


@operation("a")
def trace(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Array:
    """The `sum` of each `diagonal`."""
    return xp.sum(_diagonal("trace", a, offset, axis1, axis2), axis=-1, dtype=dtype)


@operation("v")
def diag(v: ArrayLike, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or of a vector, the square matrix that has it there and zeros elsewhere."""
    x, k = traced("diag", v), as_int("diag", "k", k)
    if x.ndim == 2:
        return _diagonal("diag", x, k, 0, 1)
    if x.ndim != 1:
        raise ValueError(f"diag: got {x._type()}; want a vector or a matrix")
    by_column = padded(x, 0, max(k, 0), max(-k, 0), 0)
    return xp.where(xp.eye(by_column.size, k=k, dtype=bool), by_column, constant(0, x.dtype))


def identity(n: int, dtype: DTypeLike | None = None, *, device: Place = None) -> Array:
    """`eye(n)`."""
    return xp.eye(n, dtype=dtype, device=device)


def fill_diagonal(a: Array, val: ArrayLike) -> None:
    """Assign to the main diagonal of `a` a number, or the elements of an array, repeated as needed."""
    if not isinstance(a, Array):
        raise TypeError(f"fill_diagonal: got a {type(a).__name__} to change; want an Array")
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: the shape is {a.shape}; want a matrix, or more axes that have one size")
    values, positions = with_shape("fill_diagonal", val), np.arange(min(a.shape))
    if values.size:
        a[(positions,) * a.ndim] = values.ravel()[positions % values.size] if values.ndim else val
