"""Polynomials as vectors of coefficients, of which the first is for the highest power."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import canonical
from ._array_like import ArrayLike, traced
from ._operation import operation
from ._promotion import common_dtype, convert
from ._shapes import as_int, constant

__all__ = ["polyfit", "polyval", "vander"]


@operation("x", "y", "w")
def polyfit(x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None) -> Array:
    """The polynomial of that degree with the least squared error at the points, for `y` or each of its columns.

    The errors are multiplied by `w` before they are squared. The dtype is at least the default float.
    """
    at, heights, degree = traced("polyfit", x), traced("polyfit", y), as_int("polyfit", "deg", deg)
    if degree < 0:
        raise ValueError(f"polyfit: deg is {degree}; want 0 or more")
    weights = constant(1, at.dtype, at.shape) if w is None else traced("polyfit", w)
    if not at.size or heights.ndim not in (1, 2) or not at.shape == weights.shape == heights.shape[:1]:
        raise ValueError(
            f"polyfit: x, y and w have the shapes {at.shape}, {heights.shape} and {weights.shape}; "
            "want vectors of one length, not 0, or for y a matrix with so many rows"
        )
    dtype = common_dtype([at.dtype, heights.dtype, weights.dtype, canonical(float)], [])
    powers: list[Array] = [convert(weights, dtype)]
    for _ in range(degree):
        powers.insert(0, powers[0] * convert(at, dtype))
    # Columns of one length keep the problem as well conditioned as it can be.
    terms = xp.stack(powers, axis=1)
    lengths = xp.linalg.vector_norm(terms, axis=0)
    lengths = xp.where(lengths == 0, 1, lengths)
    cutoff = at.size * xp.finfo(dtype).eps if rcond is None else rcond
    return (xp.linalg.lstsq(terms / lengths, (heights.T * powers[-1]).T, cutoff)[0].T / lengths).T


@operation("p", "x")
def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """The polynomial with the coefficients `p` at each `x`."""
    coefficients, at = traced("polyval", p), traced("polyval", x)
    if not coefficients.ndim:
        raise ValueError("polyval: p has no axes; want a vector of coefficients")
    made = xp.zeros_like(at)
    for coefficient in xp.unstack(coefficients):
        made = made * at + coefficient
    return made


@operation("x")
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The first `N` powers of a vector as columns, by default as many as it has elements. The highest is first."""
    at = traced("vander", x)
    count = at.size if N is None else as_int("vander", "N", N)
    if at.ndim != 1 or count < 0:
        raise ValueError(f"vander: the shape is {at.shape}, and N is {count}; want a vector, and 0 or more")
    at = convert(at, common_dtype([at.dtype, canonical(int)], []))
    factors = xp.where(xp.arange(count) == 0, 1, at[:, None])
    powers = xp.cumprod(factors, 1)
    return powers if increasing else xp.flip(powers, 1)
