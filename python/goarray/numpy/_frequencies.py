"""The frequencies of a Fourier transform's terms, and their order."""

from __future__ import annotations

import numbers

import numpy as np
from numpy.typing import DTypeLike

from .._core.array import Array
from .._trace.tracing import as_tracer, canonical
from ._devices import Place, moved
from ._floats import select
from ._manipulation import roll
from ._operation import Operand, operation
from ._promotion import FLOAT, REAL, check_dtype, convert, promote, require
from ._reduction import position_dtype
from ._shapes import Axes, as_int, check_axes, constant, iota


@operation("spacing")
def _frequencies(op: str, n: int, dtype: DTypeLike | None, d: float, spacing: Operand | None = None) -> Array:
    """The spacing is `d`, or an array. As an operand, a Python number would lose digits without enable_x64."""
    if (n := as_int(op, "n", n)) < 1:
        raise ValueError(f"{op}: n is {n}; want at least 1")
    wanted = check_dtype(op, float if dtype is None else dtype)
    require(op, wanted, FLOAT)
    wide = wanted if wanted == np.float64 else canonical(float)
    steps = iota([n if op == "fftfreq" else n // 2 + 1], 0, position_dtype(n))
    if op == "fftfreq":
        steps = select(steps > (n - 1) // 2, steps - n, steps)
    if spacing is None:
        return convert(convert(steps, wide) * constant(1 / (n * d), wide), wanted)
    (given,) = promote(op, spacing, kinds=REAL)
    if given.ndim:
        raise ValueError(f"{op}: d is {given._type()}; want one number")
    return convert(convert(steps, wide) / (convert(given, wide) * n), wanted)


def _sampled(op: str, n: int, d: object, dtype: DTypeLike | None, device: Place) -> Array:
    if isinstance(d, Array | np.ndarray):
        return moved(op, _frequencies(op, n, dtype, 1.0, d), device)
    if not isinstance(d, numbers.Real):
        raise TypeError(f"{op}: d is {d!r}; want a real number")
    if not d:
        raise ValueError(f"{op}: d is {d}; want a spacing other than 0")
    return moved(op, _frequencies(op, n, dtype, float(d)), device)


def fftfreq(n: int, /, d: float | Array = 1.0, *, dtype: DTypeLike | None = None, device: Place = None) -> Array:
    """The frequency of each term of `fft` for `n` samples that are `d` apart: 0, the positive, then the negative."""
    return _sampled("fftfreq", n, d, dtype, device)


def rfftfreq(n: int, /, d: float | Array = 1.0, *, dtype: DTypeLike | None = None, device: Place = None) -> Array:
    """The frequency of each of the `n // 2 + 1` terms of `rfft` for `n` samples that are `d` apart."""
    return _sampled("rfftfreq", n, d, dtype, device)


def _shifted(op: str, x: Operand, axes: Axes, sign: int) -> Array:
    z = as_tracer(x, op)
    listed = check_axes(op, axes, z.ndim)
    return roll(z, [sign * (z.shape[axis] // 2) for axis in listed], axis=listed) if listed else z


@operation("x")
def fftshift(x: Operand, /, axes: Axes = None) -> Array:
    """A spectrum in ascending order of frequency along those axes, by default all, so that 0 is in the middle."""
    return _shifted("fftshift", x, axes, 1)


@operation("x")
def ifftshift(x: Operand, /, axes: Axes = None) -> Array:
    """The inverse of `fftshift`, from which it differs along an axis of odd size."""
    return _shifted("ifftshift", x, axes, -1)
