"""Operations on each element by itself. Their operands have one type: nothing is promoted or broadcast."""

from collections.abc import Callable

from numpy.typing import DTypeLike

from .._core.avals import ShapedArray
from ._builder import Builder, Enum, Value


def builder_of(op: str, *values: object) -> Builder:
    if not values or not isinstance(values[0], Value):
        got = f"a {type(values[0]).__name__}" if values else "no operand"
        raise TypeError(f"{op}: got {got}; want a Value, such as one from Builder.constant")
    return values[0].builder


def _describe(operation: Callable[..., Value], name: str, operands: str) -> None:
    dialect, _, bare = name.rpartition(".")
    operation.__name__ = operation.__qualname__ = bare
    operation.__doc__ = f"`{dialect or 'stablehlo'}.{bare}` of {operands}."


def _unary(name: str) -> Callable[[Value], Value]:
    def operation(x: Value, /) -> Value:
        return builder_of(name, x).op(name, [x])[0]

    _describe(operation, name, "each element of `x`")
    return operation


def _binary(name: str) -> Callable[[Value, Value], Value]:
    def operation(x: Value, y: Value, /) -> Value:
        return builder_of(name, x).op(name, [x, y])[0]

    _describe(operation, name, "each pair of elements of `x` and `y`, which have one shape and dtype")
    return operation


abs = _unary("abs")
cbrt = _unary("cbrt")
ceil = _unary("ceil")
cosine = _unary("cosine")
count_leading_zeros = _unary("count_leading_zeros")
exponential = _unary("exponential")
exponential_minus_one = _unary("exponential_minus_one")
floor = _unary("floor")
imag = _unary("imag")
is_finite = _unary("is_finite")
log = _unary("log")
log_plus_one = _unary("log_plus_one")
logistic = _unary("logistic")
negate = _unary("negate")
not_ = _unary("not")
popcnt = _unary("popcnt")
real = _unary("real")
round_nearest_afz = _unary("round_nearest_afz")
round_nearest_even = _unary("round_nearest_even")
rsqrt = _unary("rsqrt")
sign = _unary("sign")
sine = _unary("sine")
sqrt = _unary("sqrt")
tan = _unary("tan")
tanh = _unary("tanh")
acos = _unary("chlo.acos")
acosh = _unary("chlo.acosh")
asin = _unary("chlo.asin")
asinh = _unary("chlo.asinh")
atan = _unary("chlo.atan")
atanh = _unary("chlo.atanh")
cosh = _unary("chlo.cosh")
sinh = _unary("chlo.sinh")
erf = _unary("chlo.erf")
erfc = _unary("chlo.erfc")
erf_inv = _unary("chlo.erf_inv")
lgamma = _unary("chlo.lgamma")
digamma = _unary("chlo.digamma")

add = _binary("add")
and_ = _binary("and")
atan2 = _binary("atan2")
complex = _binary("complex")
divide = _binary("divide")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
or_ = _binary("or")
power = _binary("power")
remainder = _binary("remainder")
shift_left = _binary("shift_left")
shift_right_arithmetic = _binary("shift_right_arithmetic")
shift_right_logical = _binary("shift_right_logical")
subtract = _binary("subtract")
xor = _binary("xor")
next_after = _binary("chlo.next_after")


def compare(x: Value, y: Value, /, direction: str, *, total_order: bool = False) -> Value:
    """`direction` is "EQ", "NE", "LT", "LE", "GT" or "GE".

    The total order of floats has -0 below 0, and NaNs at the ends.
    """
    builder = builder_of("compare", x)
    # Without a type, the plugin's constant folder compares signed integers as unsigned ones.
    order = "TOTALORDER" if total_order else "SIGNED" if x.dtype.name.startswith("int") else None
    attributes = {
        "comparison_direction": Enum("comparison_direction", direction),
        "compare_type": Enum("comparison_type", order) if order else None,
    }
    return builder.op("compare", [x, y], attributes)[0]


def select(pred: Value, on_true: Value, on_false: Value, /) -> Value:
    """The element of `on_true` where `pred` holds, and that of `on_false` elsewhere."""
    return builder_of("select", pred).op("select", [pred, on_true, on_false])[0]


def clamp(low: Value, x: Value, high: Value, /) -> Value:
    """Each element of `x`, kept between `low` and `high`."""
    return builder_of("clamp", x).op("clamp", [low, x, high])[0]


def convert(x: Value, /, dtype: DTypeLike) -> Value:
    """The values as another dtype."""
    return builder_of("convert", x).op("convert", [x], results=[ShapedArray(x.shape, dtype)])[0]


def bitcast_convert(x: Value, /, dtype: DTypeLike, shape: tuple[int, ...] | None = None) -> Value:
    """The same bits as another dtype. One of another width needs the `shape`, which gains or loses a last axis."""
    builder = builder_of("bitcast_convert", x)
    return builder.op("bitcast_convert", [x], results=[ShapedArray(x.shape if shape is None else shape, dtype)])[0]
