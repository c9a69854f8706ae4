"""NumPy's functions of each element or vector that are a few lines of the standard's."""
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp
from .._trace.tracing import apply
from ._array_like import ArrayLike, traced, with_shape
from ._floats import widened
from ._operation import Operand, operation
from ._promotion import BOOL, FLOAT, INEXACT, REAL, check_dtype, check_keeps_imaginary, convert, promote, require
from ._sequences import operand
from ._shapes import align, check_axis
from ._ufuncs import ufunc

__all__ = [
    "angle",
    "apply_along_axis",
    "cbrt",
    "deg2rad",
    "degrees",
    "divmod",
    "errstate",
    "exp2",
    "fabs",
    "fmax",
    "fmin",
    "heaviside",
    "logspace",
    "rad2deg",
    "radians",
    "rint",
    "select",
    "sinc",
    "unwrap",
]


@operation("x")
def deg2rad(x: Operand, /) -> Array:
    """Degrees as radians."""
    return widened(lambda z: z * (math.pi / 180), *promote("deg2rad", x, kinds=FLOAT, inexact=True))


@operation("x")
def rad2deg(x: Operand, /) -> Array:
    """Radians as degrees."""
    return widened(lambda z: z * (180 / math.pi), *promote("rad2deg", x, kinds=FLOAT, inexact=True))


radians, degrees = deg2rad, rad2deg


@operation("z")
def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The angle of each complex number from the positive real axis, in radians, or with `deg` in degrees."""
    x = traced("angle", z)
    made = xp.atan2(x.imag, x.real)
    return rad2deg(made) if deg else made


@operation("x")
def exp2(x: Operand, /) -> Array:
    """`2 ** x`, in floats."""
    return xp.pow(2, *promote("exp2", x, inexact=True))


@operation("x")
def cbrt(x: Operand, /) -> Array:
    """The real cube root."""
    return widened(lambda z: apply(hlo.cbrt, z), *promote("cbrt", x, kinds=FLOAT, inexact=True))


@operation("x")
def fabs(x: Operand, /) -> Array:
    """`abs` of real numbers, in floats."""
    return xp.abs(*promote("fabs", x, kinds=FLOAT, inexact=True))


@operation("x")
def rint(x: Operand, /) -> Array:
    """`round` to the nearest integer, in floats."""
    return xp.round(*promote("rint", x, inexact=True))


@ufunc
@operation("x1", "x2")
def fmax(x1: Operand, x2: Operand, /) -> Array:
    """`maximum`, which is NaN only if both are."""
    a, b = align("fmax", x1, x2, kinds=BOOL + REAL)
    return xp.where((a >= b) | xp.isnan(b), a, b)


@ufunc
@operation("x1", "x2")
def fmin(x1: Operand, x2: Operand, /) -> Array:
    """`minimum`, which is NaN only if both are."""
    a, b = align("fmin", x1, x2, kinds=BOOL + REAL)
    return xp.where((a <= b) | xp.isnan(b), a, b)


@operation("x1", "x2")
def divmod(x1: Operand, x2: Operand, /) -> tuple[Array, Array]:
    """`x1 // x2` and `x1 % x2`."""
    return xp.floor_divide(x1, x2), xp.remainder(x1, x2)


@operation("start", "stop")
def logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
) -> Array:
    """The number `base` to the powers of `linspace`."""
    made = xp.pow(base, xp.linspace(start, stop, num, endpoint))
    wanted = made.dtype if dtype is None else check_dtype("logspace", dtype)
    require("logspace", wanted, INEXACT)
    check_keeps_imaginary("logspace", made.dtype, wanted)
    return convert(made, wanted)


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """Call a function on each vector along an axis, in a Python loop. The axes of its results replace that one."""
    x = with_shape("apply_along_axis", arr)
    along = check_axis("apply_along_axis", axis, x.ndim)
    others = x.shape[:along] + x.shape[along + 1 :]
    if not (count := math.prod(others)):
        raise ValueError(f"apply_along_axis: the shape {x.shape} has no vector along axis {along}; want at least one")
    vectors = xp.reshape(xp.moveaxis(x, along, -1), (count, x.shape[along]))
    made = xp.asarray([func1d(vectors[i], *args, **kwargs) for i in range(count)])
    added = made.ndim - 1
    made = xp.reshape(made, others + made.shape[1:])
    return xp.moveaxis(made, tuple(range(-added, 0)), tuple(range(along, along + added)))


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    """Each element from the first choice whose condition holds there, or from `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select: got {len(condlist)} conditions and {len(choicelist)} choices; want as many, not 0")
    return _select(list(map(operand, condlist)), list(map(operand, [*choicelist, default])))


@operation("*conditions", "*choices")
def _select(conditions: list[Array], choices: list[Array]) -> Array:
    *values, last = promote("select", *choices)
    made: Array = last
    for condition, value in zip(conditions[::-1], values[::-1], strict=True):
        require("select", condition.dtype, BOOL)
        made = xp.where(condition, value, made)
    return traced("select", made)


@operation("x")
def sinc(x: ArrayLike) -> Array:
    """`sin(pi x) / (pi x)`, and 1 at 0."""
    (z,) = promote("sinc", traced("sinc", x), inexact=True)
    return widened(lambda wide: xp.where(wide == 0, 1, xp.sin(math.pi * wide) / (math.pi * wide)), z)


@operation("x1", "x2")
def heaviside(x1: Operand, x2: Operand, /) -> Array:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is 0."""
    x, at_zero = align("heaviside", x1, x2, kinds=FLOAT, inexact=True)
    return xp.where(x == 0, at_zero, xp.maximum(xp.sign(x), 0))


@operation("p")
def unwrap(p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi) -> Array:
    """`p` in floats, with periods added so that no step along the axis exceeds half of one, or `discont` if more."""
    (x,) = promote("unwrap", traced("unwrap", p), kinds=FLOAT, inexact=True)
    along, half = check_axis("unwrap", axis, x.ndim), period / 2
    if not x.size:
        return x

    def unwrapped(wide: Array) -> Array:
        steps = xp.diff(wide, axis=along)
        least = (steps + half) % period - half
        least = xp.where((least == -half) & (steps > 0), half, least)
        shifts = xp.where(abs(steps) < (half if discont is None else discont), 0, least - steps)
        return wide + xp.cumulative_sum(shifts, axis=along, include_initial=True)

    return widened(unwrapped, x)


def errstate(**actions: Any) -> np.errstate:
    """NumPy's context, for code that silences floating-point warnings. A device gives none, and raises nothing."""
    if unmet := [action for action in actions.values() if action in ("raise", "call", "log")]:
        raise ValueError(f"errstate: a device cannot {unmet[0]} at a floating-point error; check with isfinite")
    return np.errstate(**actions)
