"""Whether arrays are equal, or nearly so."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import numpy as np

from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import as_tracer
from ._array_like import ArrayLike
from ._floats import working_dtype
from ._operation import operation
from ._promotion import INEXACT, convert, kind, result_dtype
from ._sequences import operand
from ._shapes import common_shape

__all__ = ["allclose", "array_equal", "isclose"]


def _close(op: str, a: ArrayLike, b: ArrayLike, rtol: ArrayLike, atol: ArrayLike, equal_nan: bool) -> Array:
    x, y, relative, absolute = (as_tracer(given, op) for given in (a, b, rtol, atol))
    common_shape(op, x.shape, y.shape, relative.shape, absolute.shape)
    dtype = result_dtype(x, y)
    if kind(dtype) not in INEXACT:
        dtype = np.dtype(np.float64)
    x, y = (convert(convert(z, dtype), working_dtype(dtype)) for z in (x, y))
    close = ((abs(x - y) <= absolute + relative * abs(y)) & xp.isfinite(y)) | (x == y)
    return close | (xp.isnan(x) & xp.isnan(y)) if equal_nan else close


@operation("a", "b", "rtol", "atol")
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    return _close("isclose", a, b, rtol, atol, equal_nan)


@operation("a", "b", "rtol", "atol")
def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Array:
    """Whether `isclose` holds everywhere, as an array with no axes."""
    return xp.all(_close("allclose", a, b, rtol, atol, equal_nan))


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    """Whether the shapes and all elements are equal, as an array with no axes. The arrays may lie anywhere."""
    x, y = sorted(map(operand, (a1, a2)), key=lambda z: not isinstance(z, Array))
    if not isinstance(x, Array):
        x = xp.asarray(x, np.asarray(x).dtype)
    if x.shape != np.shape(y):
        return xp.zeros((), bool)
    if not isinstance(y, Array):
        y = np.asarray(y)
    same = x == y
    if equal_nan and kind(x.dtype) in INEXACT and kind(y.dtype) in INEXACT:
        same = same | (xp.isnan(x) & (xp.isnan(x) == (y != y)))
    return xp.all(same)
