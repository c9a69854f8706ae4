"""Factorizations, eigenvalues and singular values."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

import numpy as np

from .._core.array import Array
from .._trace.tracing import Tracer
from . import _lapack, _utility
from ._elementwise import conj, real
from ._floats import select
from ._lapack import how_many, matrices, report, triangle, unless
from ._linear_algebra import matrix_transpose
from ._logic import isnan
from ._operation import Operand, operation
from ._promotion import convert, kind, real_dtype


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def adjoint(a: Array) -> Array:
    return matrix_transpose(conj(a) if kind(a.dtype) == "c" else a)


def mirrored(op: str, a: Tracer) -> Tracer:
    """The Hermitian matrices that have the lower triangles of `a`."""
    _lapack.require_matrices(op, a, square=True)
    below = triangle(a, upper=False)
    return select(_lapack.identity(a.shape, np.dtype(bool)), convert(real(a), a.dtype), below + adjoint(below))


def cholesky(x: Operand, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` for which `L @ L.mT.conj()` is `x`, or with `upper` its adjoint.

    Only that triangle of `x` is read. A matrix that is not positive definite is a LinAlgError, or NaN under `jit`.
    """
    factor, failures = _cholesky(x, upper)
    report("cholesky", failures, "not positive definite; want only eigenvalues above 0")
    return factor


@operation("x")
def _cholesky(x: Operand, upper: bool) -> tuple[Array, Array]:
    a, dtype = matrices("cholesky", x, square=True)
    factor, failed = _lapack.cholesky(a, upper=upper)
    # Whether LAPACK takes a NaN for a failure depends on its build, and on the matrix's size.
    given, made = (_utility.any(isnan(z), axis=(-2, -1)) for z in (triangle(a, upper=upper), factor))
    return convert(unless(failed | made, factor), dtype), how_many((failed | made) & ~given)


@overload
def qr(x: Operand, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(x: Operand, /, mode: Literal["r"]) -> Array: ...
def qr(x: Operand, /, mode: str = "reduced") -> QRResult | Array:
    """`Q` with orthonormal columns and the upper triangular `R`, whose product is `x`.

    `Q` has as many columns as the shorter side of `x`, or is square with "complete". The mode "r" gives `R` alone.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f'qr: the mode is {mode!r}; want "reduced", "complete" or "r"')
    return _qr(x, mode)


@operation("x")
def _qr(x: Operand, mode: str) -> QRResult | Array:
    a, dtype = matrices("qr", x)
    q, r = (convert(z, dtype) for z in _lapack.qr(a, a.shape[-2] if mode == "complete" else min(a.shape[-2:])))
    return r if mode == "r" else QRResult(q, r)


@overload
def svd(
    x: Operand, /, full_matrices: bool = True, compute_uv: Literal[True] = True, hermitian: bool = False
) -> SVDResult: ...
@overload
def svd(x: Operand, /, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = False) -> Array: ...
@overload
def svd(x: Operand, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any: ...
def svd(x: Operand, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The singular values `S`, descending, with the left vectors as columns of `U` and the right as rows of `Vh`.

    Args:
        full_matrices: Whether `U` and `Vh` are square, or have only a vector for each value.
        compute_uv: Without it, the result is `S` alone.
        hermitian: Read only the lower triangle, as that of a Hermitian matrix.
    """
    return _svd(x, "N" if not compute_uv else "A" if full_matrices else "S", hermitian)


@operation("x")
def _svd(x: Operand, mode: str, hermitian: bool) -> SVDResult | Array:
    a, dtype = matrices("svd", x)
    u, s, vh = _lapack.svd(mirrored("svd", a) if hermitian else a, mode)
    s = convert(s, real_dtype(dtype))
    return s if mode == "N" else SVDResult(convert(u, dtype), s, convert(vh, dtype))


@operation("x")
def svdvals(x: Operand, /) -> Array:
    """The singular values of each matrix, descending."""
    a, dtype = matrices("svdvals", x)
    return convert(_lapack.svd(a, "N")[1], real_dtype(dtype))


def _hermitian_spectrum(op: str, x: Operand, mode: str, uplo: str) -> EighResult:
    if uplo not in ("L", "U", "l", "u"):
        raise ValueError(f'{op}: UPLO is {uplo!r}; want "L" or "U"')
    a, dtype = matrices(op, x, square=True)
    values, vectors = _lapack.eigh(a, mode, uplo.upper())
    return EighResult(convert(values, real_dtype(dtype)), convert(vectors, dtype))


@operation("x")
def eigh(x: Operand, /, UPLO: Literal["L", "U"] = "L") -> EighResult:
    """The ascending eigenvalues of Hermitian matrices, and their orthonormal eigenvectors as columns.

    Only the lower triangle is read, or with "U" the upper.
    """
    return _hermitian_spectrum("eigh", x, "V", UPLO)


@operation("x")
def eigvalsh(x: Operand, /, UPLO: Literal["L", "U"] = "L") -> Array:
    """The ascending eigenvalues of Hermitian matrices. Only the lower triangle is read, or with "U" the upper."""
    return _hermitian_spectrum("eigvalsh", x, "N", UPLO).eigenvalues


@operation("x")
def eig(x: Operand, /) -> EigResult:
    """The eigenvalues of square matrices, in no order, and their unit eigenvectors as columns. Both are complex."""
    return EigResult(*_lapack.eig(matrices("eig", x, square=True)[0], "V"))


@operation("x")
def eigvals(x: Operand, /) -> Array:
    """The eigenvalues of square matrices, as complex numbers in no order."""
    return _lapack.eig(matrices("eigvals", x, square=True)[0], "N")[0]
