"""Arithmetic and rounding of each element by itself."""

from collections.abc import Callable

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Scalar, Tracer, apply, as_tracer, integer_range
from . import _complex, _floats
from ._complex import by_parts, parts
from ._decimals import round_to
from ._floats import select, widened
from ._logic import known_int
from ._operation import Operand, operation
from ._promotion import BOOL, FLOAT, INTEGER, NUMERIC, REAL, DType, convert, kind, promote, real_dtype, require, strong
from ._shapes import align, as_int, broadcast, constant
from ._ufuncs import ufunc

__all__ = [
    "abs",
    "add",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "divide",
    "floor",
    "floor_divide",
    "imag",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "positive",
    "real",
    "reciprocal",
    "remainder",
    "round",
    "sign",
    "square",
    "subtract",
    "trunc",
]


@ufunc
@operation("x1", "x2")
def add(x1: Operand, x2: Operand, /) -> Array:
    """`x1 + x2`. Integers wrap around, and of bools it is `or`."""
    a, b = align("add", x1, x2)
    return apply(hlo.or_ if a.dtype == bool else hlo.add, a, b)


@ufunc
@operation("x1", "x2")
def subtract(x1: Operand, x2: Operand, /) -> Array:
    """`x1 - x2`. Integers wrap around."""
    return apply(hlo.subtract, *align("subtract", x1, x2, kinds=NUMERIC))


@ufunc
@operation("x1", "x2")
def multiply(x1: Operand, x2: Operand, /) -> Array:
    """`x1 * x2`. Integers wrap around, and of bools it is `and`."""
    a, b = align("multiply", x1, x2)
    return apply(hlo.and_ if a.dtype == bool else hlo.multiply, a, b)


@ufunc
@operation("x1", "x2")
def divide(x1: Operand, x2: Operand, /) -> Array:
    """`x1 / x2`. Of integers it is the default float."""
    a, b = align("divide", x1, x2, inexact=True)
    return widened(lambda x, y: apply(hlo.divide, x, y), a, b)


@operation("x")
def reciprocal(x: Operand, /) -> Array:
    """`1 / x`. Of integers it is the default float."""
    return divide(1, as_tracer(x, "reciprocal"))


def _truncated(a: Array, b: Array) -> tuple[Array, Array]:
    """The remainder of a division toward zero, and whether one toward -inf differs."""
    rest = apply(hlo.remainder, a, b)
    return rest, (rest != 0) & ((rest < 0) != (b < 0))


def _integer_floor_quotient(a: Array, b: Array) -> Array:
    return select(b == 0, 0, apply(hlo.divide, a, b) - convert(_truncated(a, b)[1], a.dtype))


def _integer_remainder(a: Array, b: Array) -> Array:
    rest, differs = _truncated(a, b)
    return select(b == 0, 0, select(differs, rest + b, rest))


@ufunc
@operation("x1", "x2")
def floor_divide(x1: Operand, x2: Operand, /) -> Array:
    """`x1 // x2`. An integer divided by 0 gives 0. With an infinite operand it is `x1 / x2`."""
    a, b = align("floor_divide", x1, x2, kinds=REAL)
    return widened(_floats.floor_quotient if kind(a.dtype) == "f" else _integer_floor_quotient, a, b)


@ufunc
@operation("x1", "x2")
def remainder(x1: Operand, x2: Operand, /) -> Array:
    """`x1 % x2`, with the sign of `x2`. An integer divided by 0 leaves 0."""
    a, b = align("remainder", x1, x2, kinds=REAL)
    return widened(_floats.remainder if kind(a.dtype) == "f" else _integer_remainder, a, b)


@operation("x")
def square(x: Operand, /) -> Array:
    """`x * x`."""
    (z,) = promote("square", x, kinds=NUMERIC)
    return apply(hlo.multiply, z, z)


@operation("x")
def negative(x: Operand, /) -> Array:
    """`-x`. Integers wrap around."""
    return apply(hlo.negate, *promote("negative", x, kinds=NUMERIC))


@operation("x")
def positive(x: Operand, /) -> Array:
    """`+x`."""
    return promote("positive", x, kinds=NUMERIC)[0]


@operation("x")
def abs(x: Operand, /) -> Array:
    """The magnitude, which is real. The least signed integer is its own."""
    (z,) = promote("abs", x)
    if kind(z.dtype) == "c":
        return convert(_floats.hypot(*parts(z)), real_dtype(z.dtype), weak_type=z.weak_type)
    return z if kind(z.dtype) in "bu" else apply(hlo.abs, z)


@operation("x")
def sign(x: Operand, /) -> Array:
    """`x / abs(x)`, and 0 for a zero."""
    (z,) = promote("sign", x, kinds=NUMERIC)
    if kind(z.dtype) == "c":
        return by_parts(_complex.sign, z)
    if kind(z.dtype) == "u":
        return convert(z != 0, z.dtype, weak_type=z.weak_type)
    return widened(lambda a: select(a == 0, 0, apply(hlo.sign, a)), z)


@operation("x1", "x2")
def copysign(x1: Operand, x2: Operand, /) -> Array:
    """The magnitude of `x1` with the sign bit of `x2`."""
    return widened(_floats.with_sign, *align("copysign", x1, x2, kinds=FLOAT, inexact=True))


@operation("x1", "x2")
def nextafter(x1: Operand, x2: Operand, /) -> Array:
    """The neighbour of `x1` in its dtype on the side of `x2`, or `x2` if they are equal."""
    return apply(hlo.next_after, *align("nextafter", x1, x2, kinds=FLOAT, inexact=True))


@operation("x")
def real(x: Operand, /) -> Array:
    """The real part."""
    (z,) = promote("real", x)
    return apply(hlo.real, z) if kind(z.dtype) == "c" else z


@operation("x")
def imag(x: Operand, /) -> Array:
    """The imaginary part, which is 0 for a dtype that is not complex."""
    (z,) = promote("imag", x)
    if kind(z.dtype) == "c":
        return apply(hlo.imag, z)
    return convert(constant(0, z.dtype, z.shape), z.dtype, weak_type=z.weak_type)


@operation("x")
def conj(x: Operand, /) -> Array:
    """The complex conjugate."""
    (z,) = promote("conj", x)
    return by_parts(lambda a, b: (a, -b), z) if kind(z.dtype) == "c" else z


def _rounded(op: str, x: Operand, function: Callable[[Array], Array]) -> Array:
    (z,) = promote(op, x, kinds=BOOL + REAL)
    return widened(function, z) if kind(z.dtype) == "f" else z


@operation("x")
def floor(x: Operand, /) -> Array:
    """Round toward -inf, in the same dtype."""
    return _rounded("floor", x, lambda a: apply(hlo.floor, a))


@operation("x")
def ceil(x: Operand, /) -> Array:
    """Round toward inf, in the same dtype."""
    return _rounded("ceil", x, lambda a: apply(hlo.ceil, a))


@operation("x")
def trunc(x: Operand, /) -> Array:
    """Round toward zero, in the same dtype."""
    return _rounded("trunc", x, lambda a: select(a < 0, apply(hlo.ceil, a), apply(hlo.floor, a)))


@operation("x")
def round(x: Operand, /, decimals: int = 0) -> Array:
    """Round to the nearest integer, or to that many decimals, and a half to the even one, in the same dtype."""
    (z,) = promote("round", x)
    if as_int("round", "decimals", decimals):
        return round_to(z, decimals)
    if kind(z.dtype) == "c":
        return by_parts(lambda a, b: (round(a), round(b)), z)
    return _rounded("round", z, lambda a: apply(hlo.round_nearest_even, a))


@ufunc
@operation("x1", "x2")
def maximum(x1: Operand, x2: Operand, /) -> Array:
    """The greater of each pair, or NaN if either is."""
    return apply(hlo.maximum, *align("maximum", x1, x2, kinds=BOOL + REAL))


@ufunc
@operation("x1", "x2")
def minimum(x1: Operand, x2: Operand, /) -> Array:
    """The lesser of each pair, or NaN if either is."""
    return apply(hlo.minimum, *align("minimum", x1, x2, kinds=BOOL + REAL))


def _saturated(bound: Tracer, dtype: DType, name: str) -> Tracer:
    """An integer bound in the dtype of what it clips. A Python int that leaves no value of it is refused."""
    low, high = integer_range(dtype)
    if isinstance(bound, Scalar):
        unbounded = 1 << 4096
        bound.limit(
            *((-unbounded, high) if name == "min" else (low, unbounded)),
            lambda n: OverflowError(f"clip: {name} is {n}, beyond every {dtype}; convert x to a wider dtype first"),
        )
    if (number := known_int(bound)) is not None:
        return constant(sorted((low, number, high))[1], dtype)
    least, greatest = integer_range(bound.dtype)
    return convert(minimum(maximum(strong(bound), max(low, least)), min(high, greatest)), dtype)


@operation("x", "min", "max", "a_min", "a_max")
def clip(
    x: Operand,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
) -> Array:
    """`x` within the bounds, or NaN if any of the three is. Where they cross, `max` wins.

    The result has the dtype of `x`, unless a bound is of a higher kind, as a float is for an integer.
    `a_min` and `a_max` are NumPy's names for the bounds.
    """
    if a_min is not None or a_max is not None:
        if (min is not None and a_min is not None) or (max is not None and a_max is not None):
            raise ValueError(
                "clip: got a bound under both of its names; want one of min and a_min, and of max and a_max"
            )
        min, max = min if a_min is None else a_min, max if a_max is None else a_max
    z = as_tracer(x, "clip")
    bounds = {name: as_tracer(bound) for name, bound in (("min", min), ("max", max)) if bound is not None}
    for operand in (z, *bounds.values()):
        require("clip", operand.dtype, BOOL + REAL)
    kinds = {kind(bound.dtype) for bound in bounds.values()}
    if kind(z.dtype) in INTEGER and kinds <= set(INTEGER):
        limits = [_saturated(bound, z.dtype, name) for name, bound in bounds.items()]
    elif kind(z.dtype) == "f" and not z.weak_type:
        limits = [convert(bound, z.dtype) for bound in bounds.values()]
    else:
        z, *limits = promote("clip", z, *bounds.values())
    made, *limits = broadcast("clip", z, *limits)
    for name, limit in zip(bounds, limits, strict=True):
        made = apply(hlo.maximum if name == "min" else hlo.minimum, made, limit)
    return Tracer(made.value, z.weak_type)
