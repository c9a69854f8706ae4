"""Sums, products, extremes and moments. Floats narrower than float32 are accumulated in float32."""

import numbers
import operator
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Tracer, apply, as_tracer, canonical, integer_range
from ._complex import by_parts, parts
from ._floats import NAN, select, widened
from ._operation import Operand, operation
from ._ordering import from_key, to_key
from ._promotion import (
    BOOL,
    INEXACT,
    REAL,
    DType,
    check_dtype,
    check_keeps_imaginary,
    check_same_kind,
    convert,
    index_dtype,
    kind,
    promote,
    real_dtype,
    require,
    strong,
)
from ._reduction import Combine, count_along, fold, mask_for, masked, padded, require_elements, running
from ._shapes import Axes, Shape, check_axes, check_axis, constant, reshaped, stretch

__all__ = ["cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "std", "sum", "var"]


def _terms(op: str, x: Operand, dtype: DTypeLike | None) -> Tracer:
    """`x` in the dtype of its sum or product."""
    z = strong(as_tracer(x, op))
    if dtype is None:
        default = canonical("uint64" if kind(z.dtype) == "u" else "int64")
        return z if kind(z.dtype) in INEXACT or z.dtype.itemsize > default.itemsize else convert(z, default)
    wanted = check_dtype(op, dtype)
    check_keeps_imaginary(op, z.dtype, wanted)
    return convert(z, wanted)


def _start(op: str, initial: Operand, dtype: DType) -> Tracer:
    start = as_tracer(initial, op)
    if start.ndim:
        raise ValueError(f"{op}: initial has the shape {start.shape}; want one number")
    check_same_kind(op, start.dtype, dtype)
    return convert(start, dtype)


def _folded(op: str, x: Tracer, axis: Axes, keepdims: bool, initial: Operand | None, where: Operand | None) -> Array:
    axes = check_axes(op, axis, x.ndim)
    identity, combine = (0, operator.add) if op == "sum" else (1, operator.mul)

    def total(wide: Array) -> Array:
        made = fold(masked(wide, mask_for(op, where, x), identity), axes, identity, combine, keepdims)
        return made if initial is None else combine(made, _start(op, initial, x.dtype))

    return widened(total, x)


@operation("x", "initial", "where")
def sum(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Array:
    """The sum along those axes, by default all. Without `dtype`, bools and integers widen to the default width.

    In this and the other reductions, `initial` counts as one more element, and `where` says which of `x` count.
    """
    return _folded("sum", _terms("sum", x, dtype), axis, keepdims, initial, where)


@operation("x", "initial", "where")
def prod(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Array:
    """The product along those axes, by default all. Its dtype is that of `sum`."""
    return _folded("prod", _terms("prod", x, dtype), axis, keepdims, initial, where)


def _cumulative(op: str, x: Tracer, axis: int | None, identity: int, combine: Combine, include_initial: bool) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"{op}: the shape is {x.shape} and the axis is None; with more than one axis, want an integer")
    x = reshaped(x, x.shape or (1,))
    along = check_axis(op, 0 if axis is None else axis, x.ndim)
    made = widened(lambda z: running(z, along, identity, combine), x)
    return padded(made, along, 1, 0, identity) if include_initial else made


@operation("x")
def cumulative_sum(
    x: Operand, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """The running `sum` along an axis, which only a vector may leave out. `include_initial` puts 0 first."""
    return _cumulative("cumulative_sum", _terms("cumulative_sum", x, dtype), axis, 0, operator.add, include_initial)


@operation("x")
def cumulative_prod(
    x: Operand, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """The running `prod` along an axis, which only a vector may leave out. `include_initial` puts 1 first."""
    return _cumulative("cumulative_prod", _terms("cumulative_prod", x, dtype), axis, 1, operator.mul, include_initial)


def _extreme(op: str, x: Operand, axis: Axes, keepdims: bool, initial: Operand | None, where: Operand | None) -> Array:
    (z,) = promote(op, x, kinds=BOOL + REAL)
    axes = check_axes(op, axis, z.ndim)
    if initial is None:
        if where is not None:
            raise ValueError(f"{op}: where may leave no element; want initial too, such as an infinity")
        require_elements(op, z, axes)
    keyed = partial(to_key, nan_is_least=op == "min", zeros_differ=True)
    key = keyed(z)
    low, high = integer_range(key.dtype)
    identity, pick = (high, partial(apply, hlo.minimum)) if op == "min" else (low, partial(apply, hlo.maximum))
    best = fold(masked(key, mask_for(op, where, z), identity), axes, identity, pick, keepdims)
    if initial is not None:
        best = pick(best, stretch(keyed(_start(op, initial, z.dtype)), best.shape))
    return from_key(best, z.dtype)


@operation("x", "initial", "where")
def max(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Array:
    """The greatest element along those axes, by default all, or NaN if any is. `where` needs `initial`."""
    return _extreme("max", x, axis, keepdims, initial, where)


@operation("x", "initial", "where")
def min(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Array:
    """The least element along those axes, by default all, or NaN if any is. `where` needs `initial`."""
    return _extreme("min", x, axis, keepdims, initial, where)


def samples(op: str, x: Operand, dtype: DTypeLike | None) -> Tracer:
    """`x` in the dtype of its mean."""
    if dtype is None:
        return promote(op, strong(as_tracer(x, op)), inexact=True)[0]
    require(op, check_dtype(op, dtype), INEXACT)
    return _terms(op, x, dtype)


def lost_freedom(op: str, correction: float, ddof: float) -> float:
    """The standard's `correction` or NumPy's `ddof`, whichever was given."""
    for name, given in (("the correction", correction), ("ddof", ddof)):
        if not isinstance(given, numbers.Real):
            raise TypeError(f"{op}: {name} is {given!r}; want a real number, such as 1 for a sample")
    if correction and ddof:
        raise ValueError(f"{op}: the correction is {correction}, and ddof is {ddof}; they mean the same, so want one")
    return float(correction or ddof)


def _count(x: Array, axes: Shape, keepdims: bool, mask: Array | None) -> Any:
    """How many elements count. A mask's are counted in integers, which a float32 sum would lose."""
    if mask is None:
        return float(count_along(x, axes))
    return convert(fold(convert(mask, index_dtype()), axes, 0, operator.add, keepdims), real_dtype(x.dtype))


def _mean(x: Array, axes: Shape, keepdims: bool, mask: Array | None) -> Array:
    total, count = fold(masked(x, mask, 0), axes, 0, operator.add, keepdims), _count(x, axes, keepdims, mask)
    return by_parts(lambda a, b: (a / count, b / count), total) if kind(x.dtype) == "c" else total / count


def mean_of(op: str, z: Tracer, axis: Axes, keepdims: bool, where: Operand | None) -> Array:
    """The mean of those `samples` that `where` marks."""
    axes = check_axes(op, axis, z.ndim)
    return widened(lambda wide: _mean(wide, axes, keepdims, mask_for(op, where, z)), z)


@operation("x", "where")
def mean(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Array:
    """The mean along those axes, by default all. Of integers it is the default float, and of nothing NaN."""
    return mean_of("mean", samples("mean", x, dtype), axis, keepdims, where)


def spread_of(op: str, z: Tracer, axis: Axes, correction: float, keepdims: bool, where: Operand | None) -> Array:
    """The variance of those `samples` that `where` marks, or if `op` ends with "std", its square root."""
    axes, mask = check_axes(op, axis, z.ndim), mask_for(op, where, z)

    def measure(wide: Array) -> Array:
        gap = masked(wide - _mean(wide, axes, True, mask), mask, 0)
        squares = [part * part for part in (parts(gap) if kind(gap.dtype) == "c" else [gap])]
        total = fold(squares[0] + squares[1] if squares[1:] else squares[0], axes, 0, operator.add, keepdims)
        freedom = _count(wide, axes, keepdims, mask) - correction
        if mask is None:
            variance = total / freedom if freedom > 0 else constant(NAN, total.dtype, total.shape)
        else:
            variance = select(freedom > 0, total / freedom, NAN)
        return apply(hlo.sqrt, variance) if op.endswith("std") else variance

    return widened(measure, z)


@operation("x", "where")
def var(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Array:
    """The sum of squared distances from the mean over `N - correction`, or NaN unless that is positive.

    `ddof` is NumPy's name for `correction`.
    """
    return spread_of("var", samples("var", x, dtype), axis, lost_freedom("var", correction, ddof), keepdims, where)


@operation("x", "where")
def std(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Array:
    """The square root of `var`."""
    return spread_of("std", samples("std", x, dtype), axis, lost_freedom("std", correction, ddof), keepdims, where)
