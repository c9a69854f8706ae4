"""Powers."""

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Scalar, Tracer, apply, apply_all, as_tracer, builder
from ._complex import parts
from ._floats import select, widened
from ._logic import known_int
from ._operation import Operand, operation
from ._promotion import INTEGER, NUMERIC, kind, promote, result_dtype
from ._shapes import broadcast, constant
from ._ufuncs import ufunc
from ._utility import any

__all__ = ["pow"]

# Up to this exponent, multiplying is much faster than the general power, and within two roundings of it.
_SMALL = 4


@ufunc
def pow(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ** x2`. Integers wrap around.

    An integer to the power of a negative Python int is a ValueError. To the power of a negative
    element of an array, it is the exact result rounded toward zero, and 0 if there is none.
    """
    return _pow_(x1, x2) if type(x2) is int and 0 <= x2 <= _SMALL else _pow(x1, x2)


@operation("x1")
def _pow_(x1: Operand, x2: int) -> Array:
    """`pow` with a program for each exponent."""
    return _pow(x1, x2)


@operation("x1", "x2")
def _pow(x1: Operand, x2: Operand) -> Array:
    given = as_tracer(x2, "pow")
    is_integer = kind(result_dtype(as_tracer(x1, "pow"), given)) in INTEGER
    if is_integer and isinstance(given, Scalar):
        given.limit(0, 1 << 4096, _refuse_negative)
    base, exponent = broadcast("pow", *promote("pow", x1, given, kinds=NUMERIC))
    count = known_int(given)
    if count is not None and (is_integer or 0 <= count <= _SMALL):
        return widened(lambda a: _multiplied(a, count), base)
    if kind(base.dtype) == "f":
        return widened(lambda a, b: apply(hlo.power, a, b), base, exponent)
    return widened(_integer_power if is_integer else _complex_power, base, exponent)


def _refuse_negative(exponent: int) -> Exception:
    return ValueError(f"pow: an integer to the power of {exponent} is no integer; make either of them a float")


def _multiplied(base: Array, count: int) -> Array:
    if count < 2:
        return base if count else constant(1, base.dtype, base.shape)
    half = _multiplied(base, count // 2)
    return half * half * base if count % 2 else half * half


def _integer_power(base: Array, exponent: Array) -> Array:
    """By squaring, for as many bits as the greatest exponent has. XLA's own power reads only six of them."""

    def step(made: Tracer, factor: Tracer, rest: Tracer) -> list[Array]:
        return [select((rest & 1) == 1, made * factor, made), factor * factor, rest >> 1]

    start = [constant(1, base.dtype, base.shape), base, select(exponent < 0, exponent & 1, exponent)]
    made, _, _ = apply_all(hlo.while_loop, builder(), lambda made, factor, rest: any(rest), step, start)
    return select((exponent < 0) & (base != 1) & (base != -1), 0, made)


def _complex_power(base: Array, exponent: Array) -> Array:
    made = select((base == 0) & (parts(exponent)[0] > 0), 0, apply(hlo.power, base, exponent))
    return select(exponent == 0, 1, made)
