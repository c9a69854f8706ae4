"""Sums, products, extremes and moments. Floats narrower than float32 are accumulated in float32."""

import numbers
import operator

from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Tracer, apply, as_tracer, canonical, integer_range
from ._complex import by_parts, parts
from ._floats import NAN, widened
from ._operation import Operand, operation
from ._ordering import from_key, to_key
from ._promotion import (
    BOOL,
    INEXACT,
    REAL,
    check_dtype,
    check_keeps_imaginary,
    convert,
    kind,
    promote,
    real_dtype,
    require,
    strong,
)
from ._reduction import Combine, count_along, fold, padded, require_elements, running
from ._shapes import Axes, Shape, check_axes, check_axis, constant, reshaped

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


def _folded(op: str, x: Tracer, axis: Axes, identity: int, combine: Combine, keepdims: bool) -> Array:
    axes = check_axes(op, axis, x.ndim)
    return widened(lambda z: fold(z, axes, identity, combine, keepdims), x)


@operation("x")
def sum(x: Operand, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    """The sum along those axes, by default all. Without `dtype`, bools and integers widen to the default width."""
    return _folded("sum", _terms("sum", x, dtype), axis, 0, operator.add, keepdims)


@operation("x")
def prod(x: Operand, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    """The product along those axes, by default all. Its dtype is that of `sum`."""
    return _folded("prod", _terms("prod", x, dtype), axis, 1, operator.mul, keepdims)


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


def _extreme(op: str, x: Operand, axis: Axes, keepdims: bool) -> Array:
    (z,) = promote(op, x, kinds=BOOL + REAL)
    axes = check_axes(op, axis, z.ndim)
    require_elements(op, z, axes)
    key = to_key(z, nan_is_least=op == "min", zeros_differ=True)
    low, high = integer_range(key.dtype)
    identity, pick = (high, hlo.minimum) if op == "min" else (low, hlo.maximum)
    return from_key(fold(key, axes, identity, lambda a, b: apply(pick, a, b), keepdims), z.dtype)


@operation("x")
def max(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element along those axes, by default all, or NaN if any is."""
    return _extreme("max", x, axis, keepdims)


@operation("x")
def min(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The least element along those axes, by default all, or NaN if any is."""
    return _extreme("min", x, axis, keepdims)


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


def _mean(x: Array, axes: Shape, keepdims: bool) -> Array:
    total, count = fold(x, axes, 0, operator.add, keepdims), float(count_along(x, axes))
    return by_parts(lambda a, b: (a / count, b / count), total) if kind(x.dtype) == "c" else total / count


@operation("x")
def mean(x: Operand, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    """The mean along those axes, by default all. Of integers it is the default float, and of nothing NaN."""
    z = samples("mean", x, dtype)
    axes = check_axes("mean", axis, z.ndim)
    return widened(lambda wide: _mean(wide, axes, keepdims), z)


def _spread(op: str, z: Tracer, axis: Axes, correction: float, keepdims: bool) -> Array:
    axes = check_axes(op, axis, z.ndim)
    freedom = count_along(z, axes) - correction

    def measure(wide: Array) -> Array:
        gap = wide - _mean(wide, axes, True)
        squares = [part * part for part in (parts(gap) if kind(gap.dtype) == "c" else [gap])]
        total = fold(squares[0] + squares[1] if squares[1:] else squares[0], axes, 0, operator.add, keepdims)
        variance = total / freedom if freedom > 0 else constant(NAN, real_dtype(wide.dtype), total.shape)
        return apply(hlo.sqrt, variance) if op == "std" else variance

    return widened(measure, z)


@operation("x")
def var(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The sum of squared distances from the mean over `N - correction`, or NaN unless that is positive.

    `ddof` is NumPy's name for `correction`.
    """
    return _spread("var", samples("var", x, dtype), axis, lost_freedom("var", correction, ddof), keepdims)


@operation("x")
def std(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The square root of `var`."""
    return _spread("std", samples("std", x, dtype), axis, lost_freedom("std", correction, ddof), keepdims)
