"""Comparisons, tests of each element, and logical and bitwise functions."""

import functools
import operator
from collections.abc import Callable

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Scalar, Tracer, apply, as_tracer, current, integer_range
from . import _floats
from ._complex import parts
from ._floats import select, widened
from ._operation import Operand, operation
from ._promotion import ANY, BOOL, FLOAT, INTEGER, REAL, convert, kind, promote, real_dtype, result_dtype, strong
from ._shapes import align, broadcast, constant
from ._ufuncs import ufunc

__all__ = [
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "equal",
    "greater",
    "greater_equal",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
    "signbit",
]

_RELATIONS = {name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")}
_FLUSHED = {"bfloat16", "float32", "float64", "complex64", "complex128"}


def known_int(x: Tracer) -> int | None:
    """The value of a Python int that is the same at every call."""
    return x.number if isinstance(x, Scalar) and x.position is None and type(x.number) is int else None


def _compare(op: str, x1: Operand, x2: Operand, direction: str) -> Array:
    a, b = as_tracer(x1, op), as_tracer(x2, op)
    if kind(a.dtype) in BOOL + INTEGER and kind(b.dtype) in BOOL + INTEGER:
        return _compare_integers(op, a, b, direction)
    is_equality, trace = direction in ("EQ", "NE"), current()
    # Other operations compare to protect their arithmetic, and so must take a subnormal for zero as that does.
    if is_equality and trace and trace.depth == 1 and result_dtype(a, b).name in _FLUSHED:
        same = _equal_exactly(op, a, b)
        return same if direction == "EQ" else ~same
    return apply(hlo.compare, *align(op, a, b, kinds=ANY if is_equality else REAL), direction)


def _equal_exactly(op: str, a: Tracer, b: Tracer) -> Array:
    """Compare bits, since XLA's CPU takes all subnormals for zero."""
    dtype = result_dtype(a, b)
    if kind(dtype) == "c":
        first, second = (
            parts(convert(z, dtype) if isinstance(z, Scalar) else z) if kind(z.dtype) == "c" else (z, 0) for z in (a, b)
        )
        pairs = list(zip(first, second, strict=True))
    else:
        pairs = [(a, b)]
    answers = []
    for pair in pairs:
        x, y = broadcast(op, *(_floats.converted_exactly(as_tracer(z), real_dtype(dtype)) for z in pair))
        m, n = _floats.bits_of(x), _floats.bits_of(y)
        answers.append(apply(hlo.compare, x, y, "EQ") & ((m == n) | (((m | n) << 1) == 0)))
    return as_tracer(functools.reduce(operator.and_, answers))


def _compare_integers(op: str, a: Tracer, b: Tracer, direction: str) -> Array:
    """Compare by value, where promotion would overflow or round."""
    holds = _RELATIONS[direction]
    m, n = known_int(a), known_int(b)
    if m is not None and n is not None:
        return constant(holds(m, n), bool)
    for number, other in ((m, b), (n, a)):
        if number is not None:
            low, high = (0, 1) if other.dtype == bool else integer_range(other.dtype)
            if not low <= number <= high:
                return constant(holds(m or 0, n or 0), bool, other.shape)
            if other.dtype != bool:
                return apply(hlo.compare, *broadcast(op, convert(a, other.dtype), convert(b, other.dtype)), direction)
    a, b = broadcast(op, strong(a), strong(b))
    if {kind(a.dtype), kind(b.dtype)} == set(INTEGER) and "uint64" in (a.dtype.name, b.dtype.name):
        signed, if_negative = (a, holds(-1, 0)) if kind(a.dtype) == "i" else (b, holds(0, -1))
        return select(signed < 0, if_negative, apply(hlo.compare, convert(a, "u8"), convert(b, "u8"), direction))
    return apply(hlo.compare, *promote(op, a, b), direction)


@ufunc
@operation("x1", "x2")
def equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 == x2`. Integers of any dtypes and sizes compare exactly."""
    return _compare("equal", x1, x2, "EQ")


@ufunc
@operation("x1", "x2")
def not_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 != x2`. Integers of any dtypes and sizes compare exactly."""
    return _compare("not_equal", x1, x2, "NE")


@ufunc
@operation("x1", "x2")
def less(x1: Operand, x2: Operand, /) -> Array:
    """`x1 < x2`. Integers of any dtypes and sizes compare exactly."""
    return _compare("less", x1, x2, "LT")


@ufunc
@operation("x1", "x2")
def less_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 <= x2`. Integers of any dtypes and sizes compare exactly."""
    return _compare("less_equal", x1, x2, "LE")


@ufunc
@operation("x1", "x2")
def greater(x1: Operand, x2: Operand, /) -> Array:
    """`x1 > x2`. Integers of any dtypes and sizes compare exactly."""
    return _compare("greater", x1, x2, "GT")


@ufunc
@operation("x1", "x2")
def greater_equal(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >= x2`. Integers of any dtypes and sizes compare exactly."""
    return _compare("greater_equal", x1, x2, "GE")


def _in_either_part(op: str, x: Operand, test: Callable[[Array], Array]) -> Array:
    """A test that no integer passes."""
    z = as_tracer(x, op)
    if kind(z.dtype) == "c":
        real, imag = parts(z)
        return test(real) | test(imag)
    return widened(test, z) if kind(z.dtype) == "f" else constant(False, bool, z.shape)


@operation("x")
def isnan(x: Operand, /) -> Array:
    """Whether each element, or either part of a complex one, is NaN."""
    return _in_either_part("isnan", x, _floats.is_nan)


@operation("x")
def isinf(x: Operand, /) -> Array:
    """Whether each element, or either part of a complex one, is an infinity."""
    return _in_either_part("isinf", x, _floats.is_inf)


@operation("x")
def isfinite(x: Operand, /) -> Array:
    """Whether each element is free of infinities and NaNs."""
    return ~_in_either_part("isfinite", x, lambda part: ~_floats.is_finite(part))


@operation("x")
def signbit(x: Operand, /) -> Array:
    """Whether the sign bit is set, as it is in -0.0."""
    return widened(_floats.has_sign, *promote("signbit", x, kinds=FLOAT, inexact=True))


def _truths(op: str, *operands: Operand) -> list[Tracer]:
    return broadcast(op, *(truth(op, x) for x in operands))


def truth(op: str, x: Operand) -> Tracer:
    """Whether each element is not zero. NaN is not."""
    z = as_tracer(x, op)
    return z if z.dtype == bool else as_tracer(not_equal(z, 0))


@ufunc
@operation("x1", "x2")
def logical_and(x1: Operand, x2: Operand, /) -> Array:
    """Whether both are true, or not zero."""
    return apply(hlo.and_, *_truths("logical_and", x1, x2))


@ufunc
@operation("x1", "x2")
def logical_or(x1: Operand, x2: Operand, /) -> Array:
    """Whether either is true, or not zero."""
    return apply(hlo.or_, *_truths("logical_or", x1, x2))


@ufunc
@operation("x1", "x2")
def logical_xor(x1: Operand, x2: Operand, /) -> Array:
    """Whether exactly one is true, or not zero."""
    return apply(hlo.xor, *_truths("logical_xor", x1, x2))


@operation("x")
def logical_not(x: Operand, /) -> Array:
    """Whether each element is false, or zero."""
    return apply(hlo.not_, truth("logical_not", x))


@ufunc
@operation("x1", "x2")
def bitwise_and(x1: Operand, x2: Operand, /) -> Array:
    """`x1 & x2`, of integers or bools."""
    return apply(hlo.and_, *align("bitwise_and", x1, x2, kinds=BOOL + INTEGER))


@ufunc
@operation("x1", "x2")
def bitwise_or(x1: Operand, x2: Operand, /) -> Array:
    """`x1 | x2`, of integers or bools."""
    return apply(hlo.or_, *align("bitwise_or", x1, x2, kinds=BOOL + INTEGER))


@ufunc
@operation("x1", "x2")
def bitwise_xor(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ^ x2`, of integers or bools."""
    return apply(hlo.xor, *align("bitwise_xor", x1, x2, kinds=BOOL + INTEGER))


@operation("x")
def bitwise_invert(x: Operand, /) -> Array:
    """`~x`, of integers or bools."""
    return apply(hlo.not_, *promote("bitwise_invert", x, kinds=BOOL + INTEGER))


@operation("x1", "x2")
def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 << x2`. A count that is negative or too large shifts every bit out."""
    return apply(hlo.shift_left, *align("bitwise_left_shift", x1, x2, kinds=INTEGER))


@operation("x1", "x2")
def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Array:
    """`x1 >> x2`, which keeps the sign. A count that is negative or too large shifts every bit out."""
    a, b = align("bitwise_right_shift", x1, x2, kinds=INTEGER)
    return apply(hlo.shift_right_arithmetic if kind(a.dtype) == "i" else hlo.shift_right_logical, a, b)
