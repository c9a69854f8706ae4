"""Exponentials, logarithms, roots, and the circular and hyperbolic functions.

Bools and integers are taken as the default float. Outside its domain a real function gives NaN.
"""

from collections.abc import Callable
from functools import partial

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import apply
from . import _complex, _floats
from ._floats import widened
from ._operation import Operand, operation
from ._promotion import FLOAT, kind, promote
from ._shapes import align
from ._ufuncs import ufunc

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cos",
    "cosh",
    "exp",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]


def _either(op: str, x: Operand, real: Callable[[Array], Array], by_parts: _complex.Function) -> Array:
    (z,) = promote(op, x, inexact=True)
    return _complex.by_parts(by_parts, z) if kind(z.dtype) == "c" else widened(real, z)


def _of_reals(op: str, x1: Operand, x2: Operand, function: Callable[[Array, Array], Array]) -> Array:
    return widened(function, *align(op, x1, x2, kinds=FLOAT, inexact=True))


@operation("x")
def exp(x: Operand, /) -> Array:
    """e to the power of `x`."""
    return _either("exp", x, partial(apply, hlo.exponential), _complex.exp)


@operation("x")
def expm1(x: Operand, /) -> Array:
    """`exp(x) - 1`, accurate near 0."""
    return _either("expm1", x, partial(apply, hlo.exponential_minus_one), _complex.expm1)


@operation("x")
def log(x: Operand, /) -> Array:
    """The natural logarithm. Its branch cut is the negative real axis."""
    return _either("log", x, partial(apply, hlo.log), _complex.log)


@operation("x")
def log1p(x: Operand, /) -> Array:
    """`log(1 + x)`, accurate near 0."""
    return _either("log1p", x, partial(apply, hlo.log_plus_one), _complex.log1p)


@operation("x")
def log2(x: Operand, /) -> Array:
    """The logarithm to the base 2, exact at its real powers."""
    return _either("log2", x, partial(_floats.logarithm, base=2), partial(_complex.logarithm, base=2))


@operation("x")
def log10(x: Operand, /) -> Array:
    """The logarithm to the base 10, exact at its real powers."""
    return _either("log10", x, partial(_floats.logarithm, base=10), partial(_complex.logarithm, base=10))


@operation("x")
def sqrt(x: Operand, /) -> Array:
    """The square root. A complex one lies in the right half plane."""
    return _either("sqrt", x, partial(apply, hlo.sqrt), _complex.sqrt)


@operation("x")
def sin(x: Operand, /) -> Array:
    """The sine of an angle in radians."""
    return _either("sin", x, partial(apply, hlo.sine), _complex.sin)


@operation("x")
def cos(x: Operand, /) -> Array:
    """The cosine of an angle in radians."""
    return _either("cos", x, partial(apply, hlo.cosine), _complex.cos)


@operation("x")
def tan(x: Operand, /) -> Array:
    """The tangent of an angle in radians."""
    return _either("tan", x, partial(apply, hlo.tan), _complex.tan)


@operation("x")
def asin(x: Operand, /) -> Array:
    """The inverse sine, with a real part from -pi/2 to pi/2."""
    return _either("asin", x, partial(apply, hlo.asin), _complex.asin)


@operation("x")
def acos(x: Operand, /) -> Array:
    """The inverse cosine, with a real part from 0 to pi."""
    return _either("acos", x, partial(apply, hlo.acos), _complex.acos)


@operation("x")
def atan(x: Operand, /) -> Array:
    """The inverse tangent, with a real part from -pi/2 to pi/2."""
    return _either("atan", x, partial(apply, hlo.atan), _complex.atan)


@operation("x")
def sinh(x: Operand, /) -> Array:
    """`(exp(x) - exp(-x)) / 2`."""
    return _either("sinh", x, partial(apply, hlo.sinh), _complex.sinh)


@operation("x")
def cosh(x: Operand, /) -> Array:
    """`(exp(x) + exp(-x)) / 2`."""
    return _either("cosh", x, partial(apply, hlo.cosh), _complex.cosh)


@operation("x")
def tanh(x: Operand, /) -> Array:
    """`sinh(x) / cosh(x)`."""
    return _either("tanh", x, partial(apply, hlo.tanh), _complex.tanh)


@operation("x")
def asinh(x: Operand, /) -> Array:
    """The inverse of sinh, with an imaginary part from -pi/2 to pi/2."""
    return _either("asinh", x, partial(apply, hlo.asinh), _complex.asinh)


@operation("x")
def acosh(x: Operand, /) -> Array:
    """The inverse of cosh, with a real part that is not negative."""
    return _either("acosh", x, partial(apply, hlo.acosh), _complex.acosh)


@operation("x")
def atanh(x: Operand, /) -> Array:
    """The inverse of tanh, with an imaginary part from -pi/2 to pi/2."""
    return _either("atanh", x, _floats.atanh, _complex.atanh)


@ufunc
@operation("x1", "x2")
def atan2(x1: Operand, x2: Operand, /) -> Array:
    """The angle of the point with the ordinate `x1` and the abscissa `x2`, from -pi to pi."""
    return _of_reals("atan2", x1, x2, partial(apply, hlo.atan2))


@ufunc
@operation("x1", "x2")
def hypot(x1: Operand, x2: Operand, /) -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow or underflow on the way."""
    return _of_reals("hypot", x1, x2, _floats.hypot)


@ufunc
@operation("x1", "x2")
def logaddexp(x1: Operand, x2: Operand, /) -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow or underflow on the way."""
    return _of_reals("logaddexp", x1, x2, _floats.log_add_exp)
