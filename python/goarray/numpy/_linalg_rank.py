"""Ranks, pseudo-inverses and least squares: what takes the singular values below a cutoff for zero."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.array import Array
from .._trace.tracing import Tracer, as_tracer
from . import _elementwise, _lapack, _statistics, _utility
from ._floats import is_nan, select, working_dtype
from ._lapack import how_many, matrices, report, scaled
from ._linalg_factors import adjoint, mirrored
from ._linalg_solvers import right_sides
from ._linear_algebra import matmul
from ._operation import Operand, operation
from ._promotion import REAL, convert, promote, real_dtype
from ._reduction import cut
from ._searching import count_nonzero
from ._shapes import common_shape, constant, reshaped

_NOT_FINITE = "not finite, or its singular values do not converge; want no NaN or infinity"


class LstsqResult(NamedTuple):
    solution: Array
    residuals: Array
    rank: Array
    singular_values: Array


def _tolerance(op: str, given: Operand, s: Array) -> Array:
    """A number for each matrix, in a shape that broadcasts with their singular values."""
    (z,) = promote(op, given, kinds=REAL)
    common_shape(op, z.shape, s.shape[:-1])
    return reshaped(convert(z, s.dtype), [*z.shape, 1])


def _counting(op: str, a: Array, s: Array, rtol: Operand | None) -> Array:
    """Which singular values lie above a fraction of the greatest."""
    fraction = max(a.shape[-2:]) * float(np.finfo(s.dtype).eps) if rtol is None else _tolerance(op, rtol, s)
    return s > cut(s, s.ndim - 1, 0, min(s.shape[-1], 1)) * fraction


def _rank(s: Array, counts: Array) -> tuple[Array, Array]:
    """The ranks, with -1 where there are no singular values to go by, and how often that is."""
    failed = _utility.any(is_nan(s), axis=-1)
    rank = count_nonzero(counts, axis=-1)
    return rank - convert(failed, rank.dtype), how_many(failed)


def _inverted(vh: Array, s: Array, counts: Array) -> Array:
    """V over S, with zeros for the values that do not count."""
    weights = select(counts, 1 / (s + constant(0, s.dtype, counts.shape)), 0)
    return scaled(adjoint(vh), reshaped(weights, [*weights.shape[:-1], 1, weights.shape[-1]]))


def matrix_rank(
    x: Operand, /, tol: Operand | None = None, hermitian: bool = False, *, rtol: Operand | None = None
) -> Array:
    """How many singular values of each matrix lie above `tol`, or above `rtol` times the greatest.

    By default `rtol` is the longer side times the dtype's epsilon. `hermitian` reads only the lower triangle.
    A matrix with a NaN or an infinity is a LinAlgError, or has the rank -1 under `jit`.
    """
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: got both tol and rtol; want at most one")
    rank, failures = _matrix_rank(x, hermitian, tol, rtol)
    report("matrix_rank", failures, _NOT_FINITE)
    return rank


@operation("x", "tol", "rtol")
def _matrix_rank(
    x: Operand, hermitian: bool, tol: Operand | None = None, rtol: Operand | None = None
) -> tuple[Array, Array]:
    z = as_tracer(x)
    a, _ = matrices("matrix_rank", z if z.ndim > 1 else reshaped(z, [1, z.size]))
    _, s, _ = _lapack.svd(mirrored("matrix_rank", a) if hermitian else a, "N")
    return _rank(s, _counting("matrix_rank", a, s, rtol) if tol is None else s > _tolerance("matrix_rank", tol, s))


@operation("x", "rcond", "rtol")
def pinv(x: Operand, /, rcond: Operand | None = None, hermitian: bool = False, *, rtol: Operand | None = None) -> Array:
    """The pseudo-inverse of each matrix, in which singular values up to `rtol` times the greatest count as zero.

    By default `rtol` is the longer side times the dtype's epsilon. `rcond` is NumPy's name for it.
    `hermitian` reads only the lower triangle.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: got both rcond and rtol; want at most one")
    a, dtype = matrices("pinv", x)
    u, s, vh = _lapack.svd(mirrored("pinv", a) if hermitian else a, "S")
    counts = _counting("pinv", a, s, rtol if rcond is None else rcond)
    return convert(matmul(_inverted(vh, s, counts), adjoint(u)), dtype)


def lstsq(a: Operand, b: Operand, /, rcond: Operand | None = None) -> LstsqResult:
    """The shortest `x` that brings `a @ x` nearest to `b`, which is one vector or a stack of matrices.

    With it come the squared distance for each column of `b`, and the rank and the singular values of `a`.
    There are no distances unless `a` has more rows than columns. `rcond` is `pinv`'s, and a negative one is the
    dtype's epsilon. An `a` with a NaN or an infinity is a LinAlgError, or gives NaN and the rank -1 under `jit`.
    """
    made, failures = _lstsq(a, b, rcond)
    report("lstsq", failures, _NOT_FINITE)
    return made


@operation("x1", "x2", "rcond")
def _lstsq(x1: Operand, x2: Operand, rcond: Operand | None = None) -> tuple[LstsqResult, Array]:
    given = right_sides("lstsq", x1, x2, square=False)
    dtype = given[0].dtype
    a, b = (convert(x, working_dtype(dtype)) for x in given)
    u, s, vh = _lapack.svd(a, "S")
    if rcond is not None:
        fraction: Tracer = convert(promote("lstsq", rcond, kinds=REAL)[0], s.dtype)
        rcond = select(fraction < 0, float(np.finfo(s.dtype).eps), fraction)
    counts = _counting("lstsq", a, s, rcond)
    x = matmul(_inverted(vh, s, counts), matmul(adjoint(u), b))
    if a.shape[-2] > a.shape[-1]:
        residuals = _statistics.sum(_elementwise.abs(b - matmul(a, x)) ** 2, axis=-2)
    else:
        residuals = constant(0, s.dtype, [*x.shape[:-2], 0])
    rank, failures = _rank(s, counts)
    x = reshaped(x, x.shape[:-1]) if as_tracer(x2).ndim == 1 else x
    real = real_dtype(dtype)
    return LstsqResult(convert(x, dtype), convert(residuals, real), rank, convert(s, real)), failures
