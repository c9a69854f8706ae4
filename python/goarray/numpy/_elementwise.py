"""Functions of each element by itself."""

from .. import stablehlo as hlo
from .._array import Array
from .._tracing import apply
from ._operation import Operand, operation
from ._promotion import BOOL, INTEGER, NUMERIC, promote
from ._shapes import align

__all__ = [
    "add",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_or",
    "divide",
    "equal",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "multiply",
    "negative",
    "not_equal",
    "sin",
    "subtract",
]


@operation("x1", "x2")
def add(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.add, *align("add", x1, x2))


@operation("x1", "x2")
def subtract(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.subtract, *align("subtract", x1, x2, kinds=NUMERIC))


@operation("x1", "x2")
def multiply(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.multiply, *align("multiply", x1, x2))


@operation("x1", "x2")
def divide(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.divide, *align("divide", x1, x2, inexact=True))


@operation("x")
def negative(x: Operand, /) -> Array:
    return apply(hlo.negate, *promote("negative", x, kinds=NUMERIC))


@operation("x")
def sin(x: Operand, /) -> Array:
    return apply(hlo.sine, *promote("sin", x, inexact=True))


@operation("x1", "x2")
def bitwise_and(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.and_, *align("bitwise_and", x1, x2, kinds=BOOL + INTEGER))


@operation("x1", "x2")
def bitwise_or(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.or_, *align("bitwise_or", x1, x2, kinds=BOOL + INTEGER))


@operation("x")
def bitwise_invert(x: Operand, /) -> Array:
    return apply(hlo.not_, *promote("bitwise_invert", x, kinds=BOOL + INTEGER))


@operation("x1", "x2")
def equal(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.compare, *align("equal", x1, x2), "EQ")


@operation("x1", "x2")
def not_equal(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.compare, *align("not_equal", x1, x2), "NE")


@operation("x1", "x2")
def less(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.compare, *align("less", x1, x2), "LT")


@operation("x1", "x2")
def less_equal(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.compare, *align("less_equal", x1, x2), "LE")


@operation("x1", "x2")
def greater(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.compare, *align("greater", x1, x2), "GT")


@operation("x1", "x2")
def greater_equal(x1: Operand, x2: Operand, /) -> Array:
    return apply(hlo.compare, *align("greater_equal", x1, x2), "GE")
