"""Counting elements into bins."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.trace_state import tracing
from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import Tracer, canonical
from ._array_like import ArrayLike, traced, values_of, with_shape
from ._floats import NAN, working_dtype
from ._operation import operation
from ._promotion import BOOL, INTEGER, REAL, common_dtype, convert, index_dtype, kind, require
from ._reduction import binned, cut, flat
from ._sequences import operand
from ._shapes import as_int, constant, iota

__all__ = ["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges"]


def _tally(bins: Array, is_counted: Array, weights: Array | None, count: int) -> Array:
    """The number of elements in each bin, or their weight. Those that are not counted go to a spare bin."""
    terms = constant(1, index_dtype(), bins.shape) if weights is None else weights
    if not bins.size:
        return constant(0, terms.dtype, [count])
    totals = binned(convert(terms, working_dtype(terms.dtype)), xp.where(is_counted, bins, count), count + 1)
    return convert(cut(totals, 0, 0, count), terms.dtype)


def _check_weights(op: str, weights: Array, x: Array) -> None:
    if weights.shape != x.shape:
        raise ValueError(f"{op}: the weights have the shape {weights.shape}; want that of the values, {x.shape}")


@operation("x")
def _extremes(x: Array) -> Array:
    return xp.stack([xp.min(x), xp.max(x)])


def bincount(
    x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """How often each of 0, 1, 2 and so on occurs in a vector of integers, or the sum of its weights.

    It waits for the greatest element, so under `jit` it needs `length`: the size of the result, outside which
    elements are left out.
    """
    values = with_shape("bincount", x)
    if values.ndim != 1:
        raise ValueError(f"bincount: the shape is {values.shape}; want one axis")
    if values.size or isinstance(values, Array):
        require("bincount", values.dtype, BOOL + INTEGER)
    count, fixed = as_int("bincount", "minlength", minlength), as_int("bincount", "length", length or 0)
    if min(count, fixed) < 0 or (length is not None and fixed < count):
        raise ValueError(f"bincount: minlength is {minlength}, and length {length}; want 0 <= minlength <= length")
    if length is not None:
        count = fixed
    elif isinstance(values, Tracer):
        values._refuse("values", "bincount needs them for the shape of its result, so pass length, or call it outside")
    elif values.size:
        least, greatest = map(int, _range_of(values))
        if least < 0:
            raise ValueError(f"bincount: an element is {least}; want none that is negative")
        count = max(count, greatest + 1)
    return _bincount(values, count, operand(weights))


def _range_of(x: Any) -> Any:
    """The least and the greatest element of an array that has values, on the host."""
    with tracing(None):
        return values_of(_extremes(x)) if isinstance(x, Array) else np.array([x.min(), x.max()])


@operation("x", "weights")
def _bincount(x: Array, count: int, weights: Array | None = None) -> Array:
    if weights is not None:
        _check_weights("bincount", weights, x)
        require("bincount", weights.dtype, BOOL + REAL)
        weights = convert(weights, common_dtype([weights.dtype, canonical(float)], []))
    return _tally(convert(x, index_dtype()), (x >= 0) & (x < count), weights, count)


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """For each element, the number of edges that come before it in `bins`, which ascend or descend.

    An element that equals an edge belongs with the greater values, or with `right` with the lesser.
    """
    edges = with_shape("digitize", bins)
    require("digitize", edges.dtype, BOOL + REAL)
    if edges.ndim != 1:
        raise ValueError(f"digitize: bins has the shape {edges.shape}; want one axis")
    host = values_of(edges)
    if host is not None and (host[1:] < host[:-1]).any() and (host[1:] > host[:-1]).any():
        raise ValueError("digitize: bins both rises and falls; want edges that ascend or descend")
    return _digitize(operand(x), edges, bool(right))


@operation("x", "bins")
def _digitize(x: Array, bins: Array, right: bool) -> Array:
    require("digitize", x.dtype, BOOL + REAL)
    if not bins.size:
        return constant(0, index_dtype(), x.shape)
    descends = bins[0] > bins[-1]
    table = xp.where(descends, xp.flip(bins), bins)
    found = xp.searchsorted(table, traced("digitize", x), side="left" if right else "right")
    return xp.where(descends, bins.size - found, found)


def _edges(op: str, x: Any, bins: Any, range: Any, weights: Any) -> Any:
    """The edges as an operand. Wherever the values that decide them are known, they are NumPy's to the bit."""
    require(op, x.dtype, BOOL + REAL)
    if not isinstance(bins, str):
        bins = with_shape(op, bins)
        require(op, bins.dtype, BOOL + REAL if bins.ndim else INTEGER)
        if bins.ndim:
            if bins.ndim > 1 or not bins.size:
                raise ValueError(f"{op}: bins has the shape {bins.shape}; want a number, or a vector of edges")
            if (host := values_of(bins)) is not None and not (host[1:] >= host[:-1]).all():
                raise ValueError(f"{op}: the edges in bins do not ascend; want each at least as great as the last")
            return bins
        if isinstance(bins, Tracer):
            bins._refuse("value", f"{op} needs it for the shape of its result, so pass a number")
        if (bins := int(np.asarray(values_of(bins)))) < 1:
            raise ValueError(f"{op}: bins is {bins}; want at least 1")
    elif weights is not None:
        raise TypeError(f"{op}: the rule {bins!r} for the bins takes no weights; want a number of bins, or edges")
    limits = None if range is None else with_shape(op, range)
    if limits is not None and limits.shape != (2,):
        raise ValueError(f"{op}: the range has the shape {limits.shape}; want a lower and an upper bound")
    if isinstance(bins, str):
        for needed in (x, limits):
            if isinstance(needed, Tracer):
                needed._refuse("values", f"{op} needs them for the rule {bins!r}, so pass a number of bins")
        sample = np.asarray(values_of(x))
    elif isinstance(limits, Tracer) or (limits is None and isinstance(x, Tracer) and x.size):
        return _even_edges(_extremes(x) if limits is None else limits, bins, x.dtype)
    else:
        sample = _range_of(x) if limits is None and x.size else np.zeros(0, x.dtype)
    if sample.dtype == bool or sample.dtype.kind == "V":
        sample = sample.astype(np.float32 if kind(sample.dtype) == "f" else np.int16)
    if isinstance(range, Array) or any(isinstance(bound, Array) for bound in (() if range is None else range)):
        range = values_of(limits)
    try:
        return np.histogram_bin_edges(sample, bins, None if range is None else tuple(range))
    except ValueError as error:
        raise ValueError(f"{op}: {error}") from None


@operation("limits")
def _even_edges(limits: Array, count: int, dtype: Any) -> Array:
    if kind(dtype) != "f" or dtype.kind == "V":
        dtype = np.dtype(np.float32) if kind(dtype) == "f" else canonical(float)
    low, high = convert(limits, dtype)
    low, high = xp.where(low == high, low - 0.5, low), xp.where(low == high, high + 0.5, high)
    position = iota([count + 1], 0, index_dtype())
    # The maximum keeps XLA from fusing the product with the sum, which would move an edge past elements that lie on it.
    offsets = xp.maximum(convert(position, dtype) * ((high - low) / count), 0)
    return xp.where(xp.isfinite(high - low), xp.where(position == count, high, offsets + low), NAN)


def histogram_bin_edges(
    a: ArrayLike, bins: ArrayLike | str = 10, range: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Array:
    """The edges that `histogram` uses."""
    x = with_shape("histogram_bin_edges", a)
    return _histogram_bin_edges(x, _edges("histogram_bin_edges", x, bins, range, weights))


@operation("x", "edges")
def _histogram_bin_edges(x: Array, edges: Array) -> Array:
    """`x` only brings the edges to its client."""
    return traced("histogram_bin_edges", edges)


def histogram(
    a: ArrayLike,
    bins: ArrayLike | str = 10,
    range: ArrayLike | None = None,
    density: bool | None = False,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The number of elements in each bin, or their weight, and the edges. Only the last bin holds its upper edge.

    `bins` is the edges, or a number of equal bins over `range`, which is by default that of the elements. One of
    NumPy's rules, such as "auto", reads the array to the host to choose the number. `density` scales to an area of 1.
    """
    x = with_shape("histogram", a)
    return _histogram(x, _edges("histogram", x, bins, range, weights), bool(density), operand(weights))


def _located(x: Array, edges: Array) -> tuple[Array, Array]:
    """Each element's bin, and whether it has one."""
    bins = xp.minimum(xp.searchsorted(edges, x, side="right"), edges.size - 1) - 1
    return bins, (x >= edges[0]) & (x <= edges[-1]) & (bins >= 0)


@operation("a", "edges", "weights")
def _histogram(a: Array, edges: Array, density: bool, weights: Array | None = None) -> tuple[Array, Array]:
    x, count = flat(traced("histogram", a)), edges.size - 1
    if weights is not None:
        _check_weights("histogram", weights, a)
        weights = flat(convert(weights, index_dtype() if weights.dtype == bool else weights.dtype))
    totals = _tally(*_located(x, edges), weights, count)
    if density:
        widths = xp.diff(convert(edges, common_dtype([edges.dtype, canonical(float)], [])))
        totals = totals / widths / xp.sum(totals)
    return totals, traced("histogram", edges)


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: ArrayLike = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array, Array]:
    """`histogram` of the points (x, y), in floats, and the edges along `x` and along `y`.

    `bins` is one number or one vector of edges for both, or a pair of these. `range` is a pair of ranges.
    """
    op = "histogram2d"
    points = [with_shape(op, x), with_shape(op, y)]
    if points[0].ndim != 1 or points[0].shape != points[1].shape:
        raise ValueError(f"{op}: the shapes are {points[0].shape} and {points[1].shape}; want vectors of one length")
    is_pair = len(bins) == 2 if isinstance(bins, list | tuple) else np.shape(bins)[:1] == (2,)
    counts: Any = bins if is_pair else (bins, bins)
    ranges: Any = (None, None) if range is None else range
    if not hasattr(ranges, "__len__") or len(ranges) != 2:
        raise ValueError(f"{op}: the range is {range!r}; want one for x and one for y")
    edges = [
        _edges(op, z.astype(xp.result_type(*points) if limits is None else canonical(float)), count, limits, weights)
        for z, count, limits in zip(points, counts, ranges, strict=True)
    ]
    return _histogram2d(points, edges, bool(density), weights)


@operation("*points", "*edges", "weights")
def _histogram2d(
    points: list[Array], edges: list[Array], density: bool, weights: Any = None
) -> tuple[Array, Array, Array]:
    (rows, has_row), (columns, has_column) = map(_located, points, edges)
    (height, width), dtype = (e.size - 1 for e in edges), canonical(float)
    if weights is not None:
        _check_weights("histogram2d", weights, points[0])
        require("histogram2d", weights.dtype, BOOL + REAL)
        weights = convert(weights, dtype)
    totals = _tally(rows * width + columns, has_row & has_column, weights, height * width)
    totals = xp.reshape(convert(totals, dtype), (height, width))
    if density:
        totals = totals / xp.outer(*(xp.diff(convert(e, dtype)) for e in edges)) / xp.sum(totals)
    return totals, traced("histogram2d", edges[0]), traced("histogram2d", edges[1])
