"""Square systems, inverses, powers and determinants, all by LU factorization with partial pivoting."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._core.array import Array
from .._trace.tracing import Tracer, as_tracer
from . import _elementwise, _lapack, _statistics, _transcendental, _utility
from ._floats import select, working_dtype
from ._lapack import how_many, identity, matrices, report, require_matrices, scaled
from ._linalg_entries import diagonal
from ._linear_algebra import matmul
from ._logic import isfinite, isnan
from ._manipulation import moveaxis
from ._operation import Operand, operation
from ._promotion import convert, promote, real_dtype
from ._searching import count_nonzero
from ._shapes import as_int, common_shape, reshaped, stretch

_SINGULAR = "singular; want an invertible one, or use lstsq or pinv"


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def right_sides(op: str, x1: Operand, x2: Operand, *, square: bool) -> tuple[Tracer, Tracer]:
    """The matrices and the right-hand sides of a system, in one floating dtype, with a vector as a column."""
    a, b = promote(op, x1, x2, inexact=True)
    require_matrices(op, a, square=square)
    if not b.ndim or b.shape[max(b.ndim - 2, 0)] != a.shape[-2]:
        raise ValueError(
            f"{op}: got {a._type()} and {b._type()}; want the second to be one vector of {a.shape[-2]} elements, "
            f"or matrices of {a.shape[-2]} rows"
        )
    common_shape(op, a.shape[:-2], b.shape[:-2])
    return a, reshaped(b, [b.size, 1]) if b.ndim == 1 else b


def solve(x1: Operand, x2: Operand, /) -> Array:
    """The `x` for which `x1 @ x` is `x2`, which is one vector or a stack of matrices. The stacks broadcast.

    A singular matrix is a LinAlgError, or gives NaN under `jit`.
    """
    x, failures = _solve(x1, x2)
    report("solve", failures, _SINGULAR)
    return x


@operation("x1", "x2")
def _solve(x1: Operand, x2: Operand) -> tuple[Array, Array]:
    given = right_sides("solve", x1, x2, square=True)
    a, b = (convert(x, working_dtype(x.dtype)) for x in given)
    batch, (n, k) = common_shape("solve", a.shape[:-2], b.shape[:-2]), b.shape[-2:]
    if batch and math.prod(a.shape[:-2]) == 1:  # one factorization serves all, as the columns of one matrix
        columns = reshaped(moveaxis(b, -2, 0), [n, math.prod(batch) * k])
        x, singular = _lapack.solve(reshaped(a, [n, n]), columns)
        x = as_tracer(moveaxis(reshaped(x, [n, *batch, k]), 0, -2))
    else:
        x, singular = _lapack.solve(stretch(a, [*batch, n, n]), stretch(b, [*batch, n, k]))
    x = reshaped(x, [*batch, n]) if as_tracer(x2).ndim == 1 else x
    return convert(x, given[0].dtype), how_many(singular)


def inverse(a: Tracer) -> tuple[Tracer, Array]:
    """The inverses of matrices in a dtype that LAPACK has, and which are singular."""
    return _lapack.solve(a, identity(a.shape, a.dtype))


def inv(x: Operand, /) -> Array:
    """The inverse of each matrix. A singular one is a LinAlgError, or gives NaN under `jit`."""
    made, failures = _inv(x)
    report("inv", failures, _SINGULAR)
    return made


@operation("x")
def _inv(x: Operand) -> tuple[Array, Array]:
    a, dtype = matrices("inv", x, square=True)
    made, singular = inverse(a)
    return convert(made, dtype), how_many(singular)


def matrix_power(x: Operand, n: int, /) -> Array:
    """Each matrix multiplied by itself `n` times. A negative power is that of the inverse, and fails as `inv` does."""
    n = as_int("matrix_power", "the power", n)
    if n >= 0:
        return _matrix_power(x, n)
    made, failures = _matrix_power_(x, -n)
    report("matrix_power", failures, _SINGULAR)
    return made


@operation("x")
def _matrix_power(x: Operand, n: int) -> Array:
    a = as_tracer(x)
    require_matrices("matrix_power", a, square=True)
    if not n:
        return identity(a.shape, a.dtype)
    base = convert(a, working_dtype(a.dtype))
    made: Array = base
    for bit in f"{n:b}"[1:]:
        made = matmul(made, made)
        if bit == "1":
            made = matmul(made, base)
    return convert(made, a.dtype)


@operation("x")
def _matrix_power_(x: Operand, n: int) -> tuple[Array, Array]:
    """The power of the inverse."""
    a, dtype = matrices("matrix_power", x, square=True)
    inverted, singular = inverse(a)
    return convert(_matrix_power(inverted, n), dtype), how_many(singular)


def _determinant(a: Tracer) -> tuple[Array, Array, Array]:
    """The product of the pivots, its sign, and the logarithm of its magnitude."""
    factors, swapped = _lapack.lu(a)
    pivots = diagonal(factors)
    parity = convert(1 - 2 * (count_nonzero(swapped, axis=-1) & 1), real_dtype(a.dtype))
    # LAPACK passes over a column that has only NaN and zeros, and what follows a zero pivot may overflow.
    has_nan, has_zero = _utility.any(isnan(a), axis=(-2, -1)), _utility.any(pivots == 0, axis=-1)
    sign = scaled(_statistics.prod(_elementwise.sign(pivots), axis=-1), parity)
    size = _statistics.sum(_transcendental.log(_elementwise.abs(pivots)), axis=-1)
    sign, size = select(has_zero, 0, sign), select(has_zero, -math.inf, size)
    product = scaled(_statistics.prod(pivots, axis=-1), parity)
    return _lapack.unless(has_nan, product), _lapack.unless(has_nan, sign), _lapack.unless(has_nan, size)


@operation("x")
def det(x: Operand, /) -> Array:
    """The determinant of each matrix. `slogdet` holds those that overflow or underflow."""
    a, dtype = matrices("det", x, square=True)
    product, sign, size = _determinant(a)
    # The plain product is the more exact, unless a partial one has left the dtype's range.
    grown = scaled(sign, _transcendental.exp(size))
    return convert(select(isfinite(product) & (product != 0), product, grown), dtype)


@operation("x")
def slogdet(x: Operand, /) -> SlogdetResult:
    """The sign of each determinant and the natural logarithm of its magnitude: 0 and -inf for a singular matrix."""
    a, dtype = matrices("slogdet", x, square=True)
    _, sign, size = _determinant(a)
    return SlogdetResult(convert(sign, dtype), convert(size, real_dtype(dtype)))
