"""Integers that are ordered as the elements of an array are, for use inside operations.

XLA reduces integers several times faster than floats that may be NaN, its collectives cannot drop
a NaN that is an integer, and subnormal numbers keep their order.
"""

from collections.abc import Sequence

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Tracer, apply_all, as_tracer, integer_range
from ._complex import parts
from ._floats import bits_of, is_nan, select, working_dtype
from ._promotion import DType, bitcast, convert, kind, strong


def _flipped(bits: Array) -> Array:
    """From sign and magnitude to two's complement, with -0.0 as -1, and back."""
    _, high = integer_range(bits.dtype)
    return bits ^ ((bits >> high.bit_length()) & high)


def to_key(x: Array, *, nan_is_least: bool = False, zeros_differ: bool = False) -> Tracer:
    """Keys for real numbers or bools. All NaNs have one key, by default the greatest."""
    if kind(x.dtype) != "f":
        return convert(x, "u1" if kind(x.dtype) in "bu" else "i1") if x.dtype.itemsize == 1 else strong(x)
    x = convert(x, working_dtype(x.dtype))
    key = _flipped(bits_of(x))
    if not zeros_differ:
        key = select(key == -1, 0, key)
    low, high = integer_range(key.dtype)
    return select(is_nan(x), low if nan_is_least else high, key)


def from_key(key: Array, dtype: DType) -> Tracer:
    return convert(bitcast(_flipped(key), working_dtype(dtype)) if kind(dtype) == "f" else key, dtype)


def to_keys(x: Array) -> list[Tracer]:
    """Keys for any dtype, the most significant first. Complex numbers go by their real part, and NaNs come last."""
    if kind(x.dtype) != "c":
        return [to_key(x)]
    real, imag = parts(x)
    return [as_tracer(convert(is_nan(real), "i1") * 2 + is_nan(imag)), to_key(real), to_key(imag)]


def precedes(first: Sequence[Array], second: Sequence[Array]) -> Array:
    if len(first) == 1:
        return first[0] < second[0]
    return select(first[0] == second[0], precedes(first[1:], second[1:]), first[0] < second[0])


def sort_by(
    keys: Sequence[Array], carried: Sequence[Array], axis: int, *, descending: bool = False, stable: bool = True
) -> list[Tracer]:
    """The keys in order along the axis, then the carried arrays in the same order."""

    def compare(*pairs: Tracer) -> Array:
        first, second = pairs[0 : 2 * len(keys) : 2], pairs[1 : 2 * len(keys) : 2]
        return precedes(second, first) if descending else precedes(first, second)

    return apply_all(hlo.sort, [*keys, *carried], axis, compare, stable=stable)
