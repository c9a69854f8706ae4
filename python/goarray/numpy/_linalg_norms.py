"""Norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

import numbers
from typing import Literal

from .._core.array import Array
from .._trace.tracing import Tracer, as_tracer
from . import _elementwise, _lapack, _statistics, _transcendental, _utility
from ._complex import parts
from ._floats import INF, NAN, is_finite, is_nan, magnitude, scale_for_squares, select, working_dtype
from ._lapack import matrices, require_matrices
from ._linalg_solvers import inverse
from ._logic import isnan
from ._manipulation import moveaxis
from ._operation import Operand, operation
from ._promotion import DType, convert, kind, promote, real_dtype
from ._reduction import count_along, kept, require_elements
from ._shapes import Axes, Shape, check_axes, constant, reshaped

MatrixOrder = float | Literal["fro", "nuc"] | None


def _floating(op: str, x: Operand) -> tuple[Tracer, DType]:
    """The operand in the dtype to compute in, and the dtype of its norms."""
    (z,) = promote(op, x, inexact=True)
    return convert(z, working_dtype(z.dtype)), real_dtype(z.dtype)


def _extreme(op: str, sizes: Array, axes: Shape, order: float) -> Array:
    """The greatest for a positive order, which is 0 if there are none, and otherwise the least. It keeps the axes."""
    if order < 0:
        require_elements(op, sizes, axes)
        return _statistics.min(sizes, axis=axes, keepdims=True)
    if not count_along(sizes, axes):
        return constant(0, sizes.dtype, [1 if i in axes else n for i, n in enumerate(sizes.shape)])
    return _statistics.max(sizes, axis=axes, keepdims=True)


def _total(x: Array, axes: Shape) -> Array:
    return _statistics.sum(x, axis=axes, keepdims=True)


def _of_vectors(op: str, z: Tracer, axes: Shape, order: object) -> Array:
    """It keeps the axes. Powers are taken of scaled elements, so that they overflow only if the norm does."""
    if not isinstance(order, numbers.Real) or order != order:
        raise ValueError(f"{op}: ord is {order!r}; for vectors, want a number")
    p = float(order)
    if p == 0:
        return _total(convert(z != 0, real_dtype(z.dtype)), axes)
    if p == 2:
        pieces = parts(z) if kind(z.dtype) == "c" else (z,)
        largest = _elementwise.maximum(*map(magnitude, pieces)) if pieces[1:] else magnitude(z)
        scale = scale_for_squares(_extreme(op, largest, axes, p))
        first, *others = ((piece * scale) ** 2 for piece in pieces)
        return _transcendental.sqrt(_total(sum(others, first), axes)) / scale
    sizes = _elementwise.abs(z)
    if p == 1:
        return _total(sizes, axes)
    if abs(p) == INF:
        return _extreme(op, sizes, axes, p)
    if abs(p) < 1 or not count_along(z, axes):
        return _total(sizes**p, axes) ** (1 / p)
    unit = _extreme(op, sizes, axes, p)
    unit = select(is_finite(unit) & (unit > 0), unit, 1)
    return _total((sizes / unit) ** p, axes) ** (1 / p) * unit


def _of_matrices(op: str, a: Tracer, order: object) -> Array:
    """The matrices are in the last two axes, which it keeps."""
    rows, columns = a.ndim - 2, a.ndim - 1
    if order in (None, "fro", "f"):
        return _of_vectors(op, a, (rows, columns), 2)
    if order in (1, -1, INF, -INF):
        summed, compared = (rows, columns) if order in (1, -1) else (columns, rows)
        return _extreme(op, _total(_elementwise.abs(a), (summed,)), (compared,), 1 if order in (1, INF) else -1)
    if order not in (2, -2, "nuc"):
        raise ValueError(f'{op}: ord is {order!r}; for matrices, want "fro", "nuc", 1, 2, inf or their negatives')
    _, s, _ = _lapack.svd(a, "N")
    made = _total(s, (rows,)) if order == "nuc" else _extreme(op, s, (rows,), 1 if order == 2 else -1)
    return reshaped(made, [*made.shape, 1])


def _finished(made: Array, z: Array, axes: Shape, keepdims: bool, dtype: DType) -> Array:
    others = reshaped(made, [n for i, n in enumerate(z.shape) if i not in axes])
    return convert(kept(others, z, axes, keepdims), dtype)


@operation("x")
def vector_norm(x: Operand, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """The norm of the elements along those axes, by default all: `sum(abs(x) ** ord) ** (1 / ord)`.

    The orders inf and -inf give the greatest and the least magnitude, and 0 counts the elements that are not zero.
    """
    z, dtype = _floating("vector_norm", x)
    axes = check_axes("vector_norm", axis, z.ndim)
    return _finished(_of_vectors("vector_norm", z, axes, ord), z, axes, keepdims, dtype)


@operation("x")
def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: MatrixOrder = "fro") -> Array:
    """The norm of each matrix in the last two axes.

    Args:
        ord: "fro" for the root of the sum of squares, or "nuc" for the sum of the singular values. 1, 2 and inf
            give the greatest column sum, singular value and row sum of magnitudes, and their negatives the least.
    """
    a, dtype = _floating("matrix_norm", x)
    require_matrices("matrix_norm", a)
    return _finished(_of_matrices("matrix_norm", a, ord), a, (a.ndim - 2, a.ndim - 1), keepdims, dtype)


@operation("x")
def norm(x: Operand, /, ord: MatrixOrder = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """`vector_norm` along one axis, or `matrix_norm` along two. Without `ord` and `axis`, the 2-norm of all of `x`."""
    z, dtype = _floating("norm", x)
    axes = check_axes("norm", axis, z.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        made = _of_vectors("norm", z, axes, 2 if ord is None else ord)
    elif len(axes) == 2:
        made = _of_matrices("norm", as_tracer(moveaxis(z, axes, (-2, -1))), ord)
    else:
        raise ValueError(f"norm: got the axes {axes} of {z._type()}; want one or two, or use vector_norm")
    return _finished(made, z, axes, keepdims, dtype)


@operation("x")
def cond(x: Operand, /, p: MatrixOrder = None) -> Array:
    """The condition number of each matrix in one of `matrix_norm`'s orders, by default 2. A singular one's is inf."""
    by_values = p in (None, 2, -2)
    a, dtype = matrices("cond", x, square=not by_values)
    axes = a.ndim - 2, a.ndim - 1
    require_elements("cond", a, axes)
    if by_values:
        _, s, _ = _lapack.svd(a, "N")
        made = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        made = reshaped(_of_matrices("cond", a, p) * _of_matrices("cond", inverse(a)[0], p), a.shape[:-2])
    made = select(_utility.any(isnan(a), axis=axes), NAN, select(is_nan(made), INF, made))
    return convert(made, real_dtype(dtype))
