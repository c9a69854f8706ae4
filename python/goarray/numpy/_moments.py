"""Weighted means, ranges, covariances and correlations."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import canonical
from ._array_like import ArrayLike, traced, values_of, with_shape
from ._complex import by_parts
from ._floats import working_dtype
from ._operation import operation
from ._promotion import (
    BOOL,
    INEXACT,
    REAL,
    check_dtype,
    check_keeps_imaginary,
    common_dtype,
    convert,
    kind,
    real_dtype,
    require,
)
from ._reduction import count_along
from ._shapes import Axes, as_int, check_axes, constant, reshaped, stretch

__all__ = ["average", "corrcoef", "cov", "ptp"]


@operation("a")
def ptp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`max` less `min`, in the same dtype."""
    x = traced("ptp", a)
    require("ptp", x.dtype, REAL)
    return xp.max(x, axis, keepdims=keepdims) - xp.min(x, axis, keepdims=keepdims)


@operation("a", "weights")
def average(
    a: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """The mean under weights that have the shape of `a`, or of those axes. `returned` adds the sum of the weights."""
    x = traced("average", a)
    axes = check_axes("average", axis, x.ndim)
    if weights is None:
        mean = xp.mean(x, axes, keepdims=keepdims)
        return (mean, constant(count_along(x, axes), mean.dtype, mean.shape)) if returned else mean
    w = traced("average", weights)
    if w.shape != x.shape:
        if axis is None or w.shape != tuple(x.shape[i] for i in axes):
            raise ValueError(
                f"average: the weights have the shape {w.shape}; want {x.shape}, or the sizes along the given axes"
            )
        w = stretch(xp.permute_dims(w, np.argsort(axes).tolist()), x.shape, sorted(axes))
    dtype = common_dtype([x.dtype, w.dtype, *([] if kind(x.dtype) in INEXACT else [canonical(float)])], [])
    x, w = (convert(z, working_dtype(dtype)) for z in (x, w))
    total = xp.sum(w, axes, keepdims=keepdims)
    mean = convert(xp.sum(x * w, axes, keepdims=keepdims) / total, dtype)
    return (mean, convert(total, dtype)) if returned else mean


def _divided(x: Array, divisor: Array) -> Array:
    return by_parts(lambda a, b: (a / divisor, b / divisor), x) if kind(x.dtype) == "c" else x / divisor


def _variables(op: str, m: Any, y: Any, rowvar: bool, dtype: DTypeLike | None) -> tuple[Array, np.dtype[Any]]:
    """A row for each variable, in the dtype to compute in, and the dtype of the result."""
    given = [traced(op, a) for a in (m, y) if a is not None]
    found = common_dtype([*(x.dtype for x in given), canonical(float)], [])
    wanted = found if dtype is None else check_dtype(op, dtype)
    require(op, wanted, INEXACT)
    check_keeps_imaginary(op, found, wanted)
    if any(x.ndim > 2 for x in given):
        raise ValueError(f"{op}: the shapes are {[x.shape for x in given]}; want at most 2 axes")
    rows = [x if rowvar else x.T for x in given]
    rows = [convert(x if x.ndim == 2 else reshaped(x, (1, x.size)), working_dtype(wanted)) for x in rows]
    if rows[0].shape[1] != rows[-1].shape[1]:
        raise ValueError(f"{op}: got {rows[0].shape[1]} and {rows[-1].shape[1]} observations; want as many of each")
    return xp.concat(rows), wanted


def _covariance(x: Array, ddof: int, fweights: Any = None, aweights: Any = None) -> Array:
    real, count = real_dtype(x.dtype), x.shape[1]
    given = [convert(w, real) for w in (fweights, aweights) if w is not None]
    for w in given:
        if w.shape != (count,):
            raise ValueError(f"cov: weights have the shape {w.shape}; want one for each of {count} observations")
    if given:
        weights = given[0] * given[1] if given[1:] else given[0]
        total = xp.sum(weights)
        gaps = x - _divided(xp.sum(x * weights, 1, keepdims=True), total)
        lost = ddof if aweights is None else ddof * xp.sum(weights * given[-1]) / total
        weighted, freedom = gaps * weights, xp.maximum(total - lost, 0)
    else:
        weighted = gaps = x - xp.mean(x, 1, keepdims=True)
        freedom = constant(max(count - ddof, 0), real)
    return _divided(xp.tensordot(gaps, xp.conj(weighted), axes=((1,), (1,))), freedom)


@operation("m", "y", "fweights", "aweights")
def _cov(
    m: Any, rowvar: bool, ddof: int, dtype: Any, y: Any = None, fweights: Any = None, aweights: Any = None
) -> Array:
    x, wanted = _variables("cov", m, y, rowvar, dtype)
    return convert(xp.squeeze(_covariance(x, ddof, fweights, aweights)), wanted)


def _weights(name: str, given: ArrayLike | None) -> Any:
    if given is None:
        return None
    weights = with_shape("cov", given)
    require("cov", weights.dtype, BOOL + REAL)
    if (host := values_of(weights)) is not None:
        if (host < 0).any():
            raise ValueError(f"cov: {name} has {host[host < 0][0]}; want no negative weight")
        if name == "fweights" and (host != np.round(host)).any():
            raise TypeError("cov: fweights has a fraction; want whole numbers, or pass them as aweights")
    return weights


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The covariance of each pair of variables: the rows of `m` and then of `y`, or without `rowvar` their columns.

    It divides by `N - ddof`, where `ddof` is by default 1, or with `bias` 0. `fweights` are how often each
    observation occurred, and `aweights` how much each counts. The dtype is at least the default float.
    """
    if isinstance(ddof, float) and ddof.is_integer():
        ddof = int(ddof)
    lost = int(not bias) if ddof is None else as_int("cov", "ddof", ddof)
    return _cov(m, bool(rowvar), lost, dtype, y, _weights("fweights", fweights), _weights("aweights", aweights))


@operation("x", "y")
def corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Array:
    """Pearson's correlation of each pair of variables, which are given as to `cov`."""
    rows, wanted = _variables("corrcoef", x, y, rowvar, dtype)
    covariance = _covariance(rows, 1)
    spread = xp.sqrt(xp.diagonal(covariance).real)
    made = _divided(_divided(covariance, spread[:, None]), spread)
    if kind(made.dtype) == "c":
        made = by_parts(lambda a, b: (xp.clip(a, -1, 1), xp.clip(b, -1, 1)), made)
    else:
        made = xp.clip(made, -1, 1)
    return convert(xp.squeeze(made), wanted)
