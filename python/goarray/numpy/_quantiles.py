"""Medians and quantiles. They sort, and work out positions in float64 whatever the dtype."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.array import Array
from .._core.host import is_number, narrows
from .._core.operators import xp
from ._array_like import ArrayLike, traced, values_of, with_shape
from ._floats import NAN, working_dtype
from ._operation import operation
from ._promotion import BOOL, REAL, bitcast, convert, kind, promote, require
from ._reduction import count_along, position_dtype
from ._sequences import operand
from ._shapes import Axes, check_axes, constant, reshaped, stretch

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

# Hyndman and Fan's continuous estimators put the k-th of n elements at (k - alpha) / (n + 1 - alpha - beta).
_ALPHA_BETA = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_PICKING = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")  # their results are elements
_METHODS = ("linear", "midpoint", "averaged_inverted_cdf", *_PICKING, *_ALPHA_BETA)


def _position(q: Array, n: Array, method: str) -> Array:
    """Where the quantile lies among `n` sorted elements, counted from 0. It may be beyond either end."""
    if method in _ALPHA_BETA:
        alpha, beta = _ALPHA_BETA[method]
        return q * (n + (1 - alpha - beta)) + (alpha - 1)
    if method == "inverted_cdf":
        return xp.ceil(q * n) - 1
    if method == "averaged_inverted_cdf":
        return (xp.ceil(q * n) + xp.floor(q * n) - 1) * 0.5
    if method == "closest_observation":
        return xp.round(q * n) - 1
    at = q * (n - 1)
    if method == "midpoint":
        return (xp.floor(at) + xp.ceil(at)) * 0.5
    return at if method == "linear" else {"lower": xp.floor, "higher": xp.ceil, "nearest": xp.round}[method](at)


def _between(low: Array, high: Array, weight: Array) -> Array:
    """Interpolate from the nearer end, which keeps the result monotonic and within the two."""
    gap = high - low
    near = xp.where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))
    made = xp.where(xp.isfinite(gap), near, low * (1 - weight) + high * weight)
    return xp.where((weight == 0) | (low == high), low, made)


@operation("a", "q")
def _quantile(op: str, a: Any, q: Any, axis: Axes, method: str, keepdims: bool) -> Array:
    (x,) = promote(op, traced(op, a), kinds=BOOL + REAL, inexact=method not in _PICKING)
    require(op, x.dtype, BOOL + REAL)
    axes, is_float = check_axes(op, axis, x.ndim), kind(x.dtype) == "f"
    others = [i for i in range(x.ndim) if i not in axes]
    rest, count = [x.shape[i] for i in others], count_along(x, axes)
    shape = (*q.shape, *([1 if i in axes else n for i, n in enumerate(x.shape)] if keepdims else rest))
    if not count or not math.prod(shape):
        if math.prod(shape) and not is_float:
            raise ValueError(f"{op}: the shape {x.shape} has no elements along the axes {axes}; want at least one")
        return constant(NAN if is_float else 0, x.dtype, shape)
    ordered = xp.sort(reshaped(xp.permute_dims(x, [*others, *axes]), (*rest, count)), stable=False)
    fractions = reshaped(convert(q, np.float64), (*[1] * len(rest), q.size))
    is_known = (fractions >= 0) & (fractions <= 1)
    if op.startswith("nan"):
        n = xp.sum(~xp.isnan(ordered), axis=-1, dtype=np.float64, keepdims=True)
    else:
        n = constant(count, np.float64)
        is_known = is_known & ~xp.isnan(ordered[..., -1:])
    at = xp.clip(_position(fractions, n, method), 0, xp.maximum(n - 1, 0))

    def element(position: Array) -> Array:
        return xp.take_along_axis(ordered, convert(position, position_dtype(count)), axis=-1)

    if method in _PICKING:
        made = element(at)
    else:
        wide, below = working_dtype(x.dtype), xp.floor(at)
        low, high = convert(element(below), wide), convert(element(xp.ceil(at)), wide)
        made = _between(low, high, convert(at - below, wide))
        if op.endswith("median"):  # the mean of the two is rounded once
            made = xp.where(xp.isfinite(low + high) & (low != high), (low + high) * 0.5, made)
        made = convert(made, x.dtype)
    if is_float:
        made = xp.where(is_known, made, constant(NAN, x.dtype))
    return reshaped(xp.moveaxis(stretch(made, (*rest, q.size)), -1, 0), shape)


@operation("a", "halves")
def _quantile_(op: str, a: Any, halves: Any, axis: Axes, method: str, keepdims: bool) -> Array:
    """Without enable_x64 a float64 operand would be rounded, which can pick another element, so `q` comes as bits."""
    high, low = convert(halves, np.uint64)
    return _quantile(op, a, bitcast(high << 32 | low, np.float64), axis, method, keepdims)


def _checked(op: str, a: ArrayLike, q: ArrayLike, axis: Axes, method: str, keepdims: bool) -> Array:
    if method not in _METHODS:
        raise ValueError(f"{op}: the method is {method!r}; want one of {_METHODS}")
    given, whole = with_shape(op, q), 100 if op.endswith("percentile") else 1
    require(op, given.dtype, BOOL + REAL)
    if (host := values_of(given)) is None:
        return _quantile(op, operand(a), convert(given, np.float64) / whole, axis, method, keepdims)
    fractions = np.asarray(host.astype(np.float64) / whole)
    if (wrong := ~((fractions >= 0) & (fractions <= 1))).any():
        raise ValueError(f"{op}: q has {host[wrong][0]}; want numbers from 0 to {whole}")
    if narrows(fractions.dtype):
        bits = fractions.view(np.uint64)
        halves = np.stack([bits >> 32, bits & (2**32 - 1)]).astype(np.uint32)
        return _quantile_(op, operand(a), halves, axis, method, keepdims)
    return _quantile(op, operand(a), fractions.item() if is_number(q) else fractions, axis, method, keepdims)


def quantile(a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False) -> Array:
    """The values below which the fractions `q` of the elements lie, along those axes, by default all.

    The axes of `q` come first in the result. `method` is any of NumPy's thirteen. With a NaN, the result is NaN.
    """
    return _checked("quantile", a, q, axis, method, keepdims)


def percentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """`quantile` with `q` from 0 to 100."""
    return _checked("percentile", a, q, axis, method, keepdims)


def median(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element along those axes, by default all, or the mean of the two. With a NaN, or of nothing, NaN."""
    return _quantile("median", operand(a), 0.5, axis, "linear", keepdims)


def nanquantile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """`quantile` of the elements that are not NaN."""
    return _checked("nanquantile", a, q, axis, method, keepdims)


def nanpercentile(
    a: ArrayLike, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """`percentile` of the elements that are not NaN."""
    return _checked("nanpercentile", a, q, axis, method, keepdims)


def nanmedian(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`median` of the elements that are not NaN."""
    return _quantile("nanmedian", operand(a), 0.5, axis, "linear", keepdims)
