"""Constants, and operations on each element."""

import numpy as np

from ..dtypes import BOOL, NUMBERS, array, bounds, is_float, is_integer, is_number, require
from ..literals import literal
from .table import define, operation

define("constant", None, lambda values: values, lambda values: f"xp.asarray({literal(values)})")
define(
    "iota",
    None,
    lambda shape, dtype, axis: np.indices(shape)[axis].astype(dtype),
    'lax.broadcasted_iota("{dtype}", {shape}, {axis})',
    'Tracer(builder().iota({shape}, "{dtype}", {axis}))',
)


def one(d, x):
    return [x], {}


def two(d, x):
    return d.shuffled([x, d.operand(x.shape, x.dtype)]), {}


def two_or_scalar(d, x):
    if d.chance(0.1):
        return [x, x], {}
    return two(d, x) if d.chance(0.7) else (d.shuffled([x, d.operand((), x.dtype)]), {})


def count_second(d, x):
    return [x, d.integers(x.shape, x.dtype, -1, 8 * x.dtype.itemsize + 1)], {}


def is_bits(x):
    return not is_float(x)


def on_integers(function):
    """Apply a function of Python's integers, and wrap its results."""
    return lambda x, y: array(list(map(function, x.ravel().tolist(), y.ravel().tolist())), x.shape, x.dtype)


def quotient(a, b):
    """Rounded toward zero. XLA defines a quotient by zero as all ones, and so the remainder as the dividend."""
    require(a or b)  # it also simplifies x / x to 1
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else -1


def by_nonzero(function):
    def divide(x, y):
        require(y.all())
        return function(x, y)

    return divide


def shift(direction, kind):
    """A count that is negative or too large shifts every bit out."""

    def shifted(x, counts):
        width = 8 * x.itemsize
        bits = x.view(f"{kind or x.dtype.kind}{x.itemsize}")
        return on_integers(lambda a, n: direction(a, n if 0 <= n < width else width))(bits, counts).view(x.dtype)

    return shifted


for name, draw, numpy, takes, weight, *spellings in [
    ("negative", one, np.negative, is_number, 0.5, "-{0}"),
    ("abs", one, np.abs, is_number, 1, "abs({0})"),
    ("square", one, np.square, is_number, 0.5, "{0} * {0}"),
    ("sign", one, np.sign, is_number, 0.3, "xp.sign({0})"),
    ("invert", one, np.invert, is_bits, 0.3, "~{0}"),
    ("add", two_or_scalar, np.add, is_number, 3, "{0} + {1}"),
    ("subtract", two_or_scalar, np.subtract, is_number, 1, "{0} - {1}"),
    ("multiply", two_or_scalar, np.multiply, is_number, 2, "{0} * {1}"),
    ("maximum", two_or_scalar, np.maximum, is_number, 0.7, "xp.maximum({0}, {1})"),
    ("minimum", two_or_scalar, np.minimum, is_number, 0.7, "xp.minimum({0}, {1})"),
    ("and", two_or_scalar, np.bitwise_and, is_bits, 0.3, "{0} & {1}"),
    ("or", two_or_scalar, np.bitwise_or, is_bits, 0.3, "{0} | {1}"),
    ("xor", two_or_scalar, np.bitwise_xor, is_bits, 0.3, "{0} ^ {1}"),
    ("floor_divide", two_or_scalar, by_nonzero(np.floor_divide), is_integer, 0.7, "{0} // {1}"),
    ("remainder", two_or_scalar, by_nonzero(np.remainder), is_integer, 0.7, "{0} % {1}"),
    ("div", two, on_integers(quotient), is_integer, 1, "lax.div({0}, {1})", "apply(hlo.divide, {0}, {1})"),
    (
        "rem",
        two,
        on_integers(lambda a, b: a - b * quotient(a, b)),
        is_integer,
        1,
        "lax.rem({0}, {1})",
        "apply(hlo.remainder, {0}, {1})",
    ),
    ("shift_left", count_second, shift(int.__lshift__, None), is_integer, 0.5, "{0} << {1}"),
    ("shift_right", count_second, shift(int.__rshift__, None), is_integer, 0.5, "{0} >> {1}"),
    (
        "shift_right_logical",
        count_second,
        shift(int.__rshift__, "u"),
        is_integer,
        0.3,
        "lax.shift_right_logical({0}, {1})",
        "apply(hlo.shift_right_logical, {0}, {1})",
    ),
]:
    define(name, draw, numpy, *spellings, takes=takes, weight=weight, keeps_type=True)

RELATIONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


@operation(lambda x, y, relation: RELATIONS[relation](x, y), "{0} {relation} {1}", weight=1.5)
def compare(d, x):
    operands = [x, d.constant(np.zeros((), x.dtype))] if d.chance(0.25) else two_or_scalar(d, x)[0]
    return operands, {"relation": d.choice(list(RELATIONS))}


@operation(np.where, "xp.where({0}, {1}, {2})", weight=1.5, keeps_type=True)
def select(d, x):
    mask = d.add("compare", *compare(d, x)) if d.chance(0.5) else d.operand(d.choice([x.shape, ()]), BOOL)
    return [mask, *two_or_scalar(d, x)[0]], {}


@operation(
    lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "lax.clamp({0}, {1}, {2})",
    "apply(hlo.clamp, {0}, {1}, {2})",
    takes=is_number,
    keeps_type=True,
)
def clamp(d, x):
    shape = d.choice([x.shape, ()])
    return [d.operand(shape, x.dtype), x, d.operand(shape, x.dtype)], {}


def converted(x, dtype):
    if is_float(x) and dtype.kind in "iu":
        low, high = bounds(dtype)
        require(np.all((low <= x.astype(float)) & (x.astype(float) <= high)))
    result = x.astype(dtype)
    if is_float(result):
        require(np.array_equal(np.isfinite(result), np.isfinite(x)))
    return result


@operation(converted, '{0}.astype("{dtype}")', weight=2)
def convert(d, x):
    return [x], {"dtype": d.choice([dtype for dtype in [*NUMBERS, BOOL] if dtype != x.dtype])}
