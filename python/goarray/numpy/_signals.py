"""Functions of sampled curves: convolution, interpolation, slopes and areas."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import numbers
from typing import Any

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp as ops  # `xp` is an argument of interp
from .._trace.tracing import Tracer, apply, apply_all, as_tracer, builder, canonical
from ._array_like import ArrayLike, traced
from ._complex import parts
from ._floats import working_dtype
from ._operation import Operand, operation
from ._promotion import BOOL, REAL, check_same_kind, common_dtype, convert, kind, promote, require
from ._reduction import cut, flat, joined, padded, picked, position_dtype
from ._sequences import operand
from ._shapes import Axes, check_axes, check_axis, constant, iota, reshaped

__all__ = ["convolve", "correlate", "gradient", "interp", "trapezoid"]

_TAPS = 16  # how many elements of the shorter vector one pass over the longer applies


def _convolved(op: str, a: Array, v: Array, mode: str) -> Array:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{op}: the mode is {mode!r}; want 'full', 'same' or 'valid'")
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise ValueError(f"{op}: the shapes are {a.shape} and {v.shape}; want two vectors that are not empty")
    long, short = sorted(promote(op, flat(a), flat(v)), key=lambda x: -x.size)
    n, m, wide = long.size, short.size, working_dtype(long.dtype)
    middle = m // 2 if op == "correlate" and v.size > a.size else (m - 1) // 2
    start, count = {"full": (0, n + m - 1), "same": (middle, n), "valid": (m - 1, n - m + 1)}[mode]
    block, counter = min(m, _TAPS), position_dtype(n + 2 * m)
    taps = padded(ops.flip(convert(short, wide)), 0, 0, -m % block, 0)
    signal = padded(convert(long, wide), 0, m - 1 - start, m - 1 + -m % block, 0)

    def add(total: Array, first: Any, window: Array, weights: Array) -> Array:
        """Padding is masked, and not just zero, since zero times an infinity is NaN."""
        for k in range(block):
            source = iota([count], 0, counter) + (first + (k + start - (m - 1)))
            is_real = (source >= 0) & (source < n) & (first + k < m)
            total = total + ops.where(is_real, cut(window, 0, k, k + count) * weights[k], constant(0, wide))
        return total

    def advance(total: Tracer, first: Tracer) -> list[Array]:
        window = apply(hlo.dynamic_slice, signal, [first], [count + block - 1])
        return [add(total, first, window, apply(hlo.dynamic_slice, taps, [first], [block])), first + block]

    zeros, zero = constant(0, wide, [count]), constant(0, counter)
    if m == block:
        return convert(add(zeros, zero, signal, taps), long.dtype)
    total, _ = apply_all(hlo.while_loop, builder(), lambda total, first: first < m, advance, [zeros, zero])
    return convert(total, long.dtype)


@operation("a", "v")
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The convolution of two vectors, by direct sums.

    "full" has every overlap, "same" the middle ones to the length of the longer, and "valid" only complete ones.
    """
    return _convolved("convolve", traced("convolve", a), traced("convolve", v), mode)


@operation("a", "v")
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """`convolve` with `v` reversed and conjugated."""
    return _convolved("correlate", traced("correlate", a), ops.conj(ops.flip(traced("correlate", v))), mode)


@operation("x", "xp", "fp", "left", "right")
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: Operand | None = None,
    right: Operand | None = None,
    period: float | None = None,
) -> Array:
    """At each `x`, the value on the straight lines through the points `(xp, fp)`. `xp` must ascend.

    Beyond the ends it is `left` and `right`, by default the end values. With a `period`, `xp` may have any order.
    The dtype is at least the default float.
    """
    at, knots, values = (traced("interp", given) for given in (x, xp, fp))
    if knots.ndim != 1 or values.shape != knots.shape or not knots.size:
        raise ValueError(
            f"interp: xp and fp have the shapes {knots.shape} and {values.shape}; want vectors of one length, not 0"
        )
    require("interp", common_dtype([at.dtype, knots.dtype], []), BOOL + REAL)
    real = common_dtype([at.dtype, knots.dtype, values.real.dtype, canonical(float)], [])
    dtype = common_dtype([real, values.dtype], [])
    at, knots, values = convert(at, real), convert(knots, real), convert(values, dtype)
    if period is not None:
        if not isinstance(period, numbers.Real) or not period:
            raise ValueError(f"interp: the period is {period!r}; want a real number other than 0")
        span, left, right = abs(float(period)), None, None
        order = ops.argsort(knots % span)
        at, knots, values = as_tracer(at % span), picked(knots % span, order), picked(values, order)
        knots = ops.concat([knots[-1:] - span, knots, knots[:1] + span])
        values = ops.concat([values[-1:], values, values[:1]])
    ends = [values[i] if given is None else as_tracer(given) for given, i in ((left, 0), (right, -1))]
    for end in ends:
        check_same_kind("interp", end.dtype, dtype)
        if end.ndim:
            raise ValueError(f"interp: left or right has the shape {end.shape}; want one number")
    before = ops.searchsorted(knots, at, side="right") - 1
    x0, x1 = picked(knots, before), picked(knots, before + 1)

    def line(heights: Array) -> Array:
        y0, y1 = picked(heights, before), picked(heights, before + 1)
        slope = (y1 - y0) / (x1 - x0)
        made = slope * (at - x0) + y0
        made = ops.where(ops.isnan(made), slope * (at - x1) + y1, made)  # an infinity spoils one direction
        return ops.where((at == x0) | (ops.isnan(made) & (y0 == y1)), y0, made)

    made = apply(hlo.complex, *map(line, parts(values))) if kind(dtype) == "c" else line(values)
    made = ops.where(at < knots[0], convert(ends[0], dtype), ops.where(at > knots[-1], convert(ends[1], dtype), made))
    return ops.where(ops.isnan(at), convert(at, dtype), made)


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """The slopes along each of those axes, by default all: central differences, and one-sided ones at the ends.

    After `f` comes one spacing for all axes, or for each a spacing or its coordinates. Several axes give a tuple.
    With an `edge_order` of 2, the slope at an end is that of the parabola through three elements.
    """
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order is {edge_order!r}; want 1 or 2")
    slopes = _gradient(operand(f), [operand(spacing) for spacing in varargs], axis, int(edge_order))
    return slopes[0] if len(slopes) == 1 else slopes


@operation("f", "*spacings")
def _gradient(f: Array, spacings: list[Any], axis: Axes, order: int) -> tuple[Array, ...]:
    (y,) = promote("gradient", traced("gradient", f), inexact=True)
    axes = check_axes("gradient", axis, y.ndim)
    if not spacings or (len(spacings) == 1 and not spacings[0].ndim):
        spacings = (spacings or [as_tracer(1)]) * len(axes)
    if len(spacings) != len(axes):
        raise ValueError(f"gradient: got {len(spacings)} spacings; want none, one number, or one for each of {axes}")
    wide = convert(y, working_dtype(y.dtype))
    return tuple(convert(_slopes(wide, *pair, order), y.dtype) for pair in zip(spacings, axes, strict=True))


def _slopes(y: Array, spacing: Array, axis: int, order: int) -> Array:
    n = y.shape[axis]
    if n <= order or spacing.shape not in ((), (n,)):
        raise ValueError(
            f"gradient: axis {axis} has {n} elements, and its spacing the shape {spacing.shape}; "
            f"want at least {order + 1}, and one number or a coordinate for each"
        )
    require("gradient", spacing.dtype, REAL)
    if spacing.ndim:
        (coordinates,) = promote("gradient", spacing, inexact=True)
        steps = reshaped(ops.diff(coordinates), (n - 1, *[1] * (y.ndim - 1 - axis)))
        sided = ops.diff(y, axis=axis) / steps
        behind, ahead = steps[:-1], steps[1:]
        inner = (cut(sided, axis, 0, n - 2) * ahead + cut(sided, axis, 1, n - 1) * behind) / (behind + ahead)
        # With even steps the element itself has no weight, so it may be NaN.
        central = (cut(y, axis, 2, n) - cut(y, axis, 0, n - 2)) / (behind + ahead)
        inner = ops.where(ops.all(behind == ahead), central, inner)
    else:
        sided = ops.diff(y, axis=axis) / spacing
        inner = (cut(y, axis, 2, n) - cut(y, axis, 0, n - 2)) / (2.0 * spacing)
    first, last = cut(sided, axis, 0, 1), cut(sided, axis, n - 2, n - 1)
    if order == 2:  # a parabola's chord has the mean of the slopes at its ends
        first, last = (
            as_tracer(2 * first - cut(inner, axis, 0, 1)),
            as_tracer(2 * last - cut(inner, axis, n - 3, n - 2)),
        )
    return joined([first, as_tracer(inner), last], axis)


@operation("y", "x", "dx")
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    """The area under `y` along an axis by the trapezoidal rule, at the coordinates `x` or else `dx` apart."""
    (heights,) = promote("trapezoid", traced("trapezoid", y), inexact=True)
    along = check_axis("trapezoid", axis, heights.ndim)
    n, steps = heights.shape[along], dx
    if x is not None:
        (at,) = promote("trapezoid", traced("trapezoid", x), inexact=True)
        if at.ndim == 1:
            at = reshaped(at, (at.size, *[1] * (heights.ndim - 1 - along)))
        if at.ndim < heights.ndim - along or at.shape[along - heights.ndim] != n:
            raise ValueError(f"trapezoid: x has the shape {at.shape}; want {n} coordinates along the axis {along}")
        steps = ops.diff(at, axis=along - heights.ndim)
    sides = cut(heights, along, min(n, 1), n) + cut(heights, along, 0, max(n - 1, 0))
    return ops.sum(steps * sides / 2, along - heights.ndim)
