"""Distributions, as operations on a generator's state. Stored seeds depend on how each uses its bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp
from .._core.sharding import Sharding
from .._trace.tracing import Tracer, apply, as_tracer, builder, place
from ._floats import select, working_dtype
from ._operation import operation
from ._ordering import sort_by, to_key
from ._philox import bits, fold
from ._promotion import DType, convert, index_dtype, strong
from ._reduction import position_dtype
from ._shapes import Shape, constant, iota, reshaped

Where = Sharding | None

_FLOAT64 = np.dtype(np.float64)
_DIGITS = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}
FLOATS = tuple(_DIGITS)


def _placed(x: Any, sharding: Where) -> Tracer:
    return strong(x) if sharding is None else place(strong(x), sharding)


def _whole_numbers(state: Tracer, shape: Shape, dtype: DType, sharding: Where) -> tuple[Any, int]:
    """Floats that are uniform among the integers below a power of two, and that power. The dtype holds them all."""
    width, digits = max(dtype.itemsize, 4), _DIGITS[dtype.name]
    drawn = bits(state, shape, f"u{width}", sharding) >> (8 * width - digits)
    return convert(convert(drawn, f"i{width}"), working_dtype(dtype)), 2**digits


def _unit(state: Tracer, shape: Shape, dtype: DType, sharding: Where) -> Any:
    numbers, count = _whole_numbers(state, shape, dtype, sharding)
    return numbers * (1 / count)


@operation("state")
def random(state: Any, shape: Shape, dtype: DType, sharding: Where) -> Array:
    return _placed(convert(_unit(state, shape, dtype, sharding), dtype), sharding)


@operation("state", "low", "high")
def uniform(state: Any, low: Any, high: Any, shape: Shape, dtype: DType, sharding: Where) -> Array:
    unit = _unit(state, shape, working_dtype(dtype), sharding)
    low, high = (convert(convert(x, dtype), unit.dtype) for x in (low, high))
    half = high * 0.5 - low * 0.5  # the width itself may overflow
    drawn = convert((low * 0.5 + half * unit) * 2, dtype)
    drawn = xp.where((drawn >= high) | (drawn < low), convert(low, dtype), drawn)  # rounding has reached the end
    return _placed(xp.where((half >= 0) & xp.isfinite(half), drawn, math.nan), sharding)


@operation("state", "loc", "scale")
def normal(state: Any, loc: Any, scale: Any, shape: Shape, dtype: DType, sharding: Where) -> Array:
    numbers, count = _whole_numbers(state, shape, working_dtype(dtype), sharding)
    odd = (numbers - count // 2) * 2 + 1  # so symmetric, and never at an end
    drawn = apply(hlo.erf_inv, odd * (1 / count)) * math.sqrt(2)
    loc, scale = (convert(x, drawn.dtype) for x in (loc, scale))
    return _placed(convert(loc + select(scale < 0, math.nan, scale) * drawn, dtype), sharding)


def _redrawn(first: Tracer, is_bad: Callable[[Any], Any], again: Callable[[Any, Any], Any]) -> Any:
    """Replace the value with `again(round, value)`, once and then for as long as anything of it is bad."""

    def step(count: hlo.Value, x: hlo.Value) -> list[hlo.Value]:
        return [as_tracer(Tracer(count) + 1).value, again(Tracer(count), Tracer(x)).value]

    def goes_on(count: hlo.Value, x: hlo.Value) -> hlo.Value:
        return as_tracer((Tracer(count) == 0) | xp.any(is_bad(Tracer(x)))).value

    return Tracer(hlo.while_loop(builder(), goes_on, step, [constant(0, np.uint64).value, first.value])[1])


def _up_to(state: Tracer, most: Any, shape: Shape, sharding: Where) -> Any:
    """Uniform uint64 from 0 to `most`. The highest words would favour some remainders, and are drawn again."""
    is_full = most == constant(2**64 - 1, np.uint64)
    count = select(is_full, 1, most + 1)
    last = ~((0 - count) % count)  # the greatest word that is kept

    def again(turn: Any, words: Any) -> Any:
        fresh = bits(state, shape, np.uint64, sharding, turn << 44)  # far beyond what any earlier turn has taken
        return _placed(select((turn == 0) | (words > last), fresh, words), sharding)

    if not math.prod(shape):
        return constant(0, np.uint64, shape)
    words = _redrawn(_placed(constant(0, np.uint64, shape), sharding), lambda words: words > last, again)
    return xp.where(is_full, words, words % count)


def _joined(x: Any, in_halves: bool) -> Any:
    if not in_halves:
        return convert(x, np.uint64) if x.dtype.name[0] == "u" else convert(convert(x, np.int64), np.uint64)
    return convert(x[..., 0], np.uint64) | convert(x[..., 1], np.uint64) << 32


@operation("state", "low", "high")
def integers(
    state: Any,
    low: Any,
    high: Any,
    in_halves: tuple[bool, bool],
    endpoint: bool,
    shape: Shape,
    dtype: DType,
    sharding: Where,
) -> Array:
    """A bound from the host comes modulo 2**64, in halves along a last axis, which enable_x64 leaves alone."""
    low, high = map(_joined, (low, high), in_halves)
    return _placed(convert(low + _up_to(state, high - low - int(not endpoint), shape, sharding), dtype), sharding)


def _ranked(keys: Tracer, count: int) -> Any:
    """The positions of the least keys, in their order."""
    positions = sort_by([keys], [iota(keys.shape, 0, position_dtype(keys.size))], 0)[-1]
    return apply(hlo.slice, positions, [0], [count])


def _distinct(state: Tracer, population: int, count: int) -> Any:
    """Positions in random order. A few among many are drawn freely until none repeats, which spares the long sort."""
    if not 0 < count * count < population:
        return _ranked(bits(state, (population,), np.uint64), count)
    most = constant(population - 1, np.uint64)

    def repeats(positions: Any) -> Any:
        ordered = xp.sort(positions)
        return ordered[1:] == ordered[:-1]

    def again(turn: Tracer, _: object) -> Any:
        return _up_to(fold(state, turn), most, (count,), None)

    return _redrawn(constant(0, np.uint64, (count,)), repeats, again)


def _weighted(state: Tracer, p: Any, shape: Shape, replace: bool, sharding: Where) -> Any:
    weights = convert(p, _FLOAT64)
    if replace:
        # Integers, so that the sums are exact in any order, and an element of no weight is never found.
        ends = xp.cumulative_sum(convert(weights * (2.0**61 / xp.max(weights) / p.size), np.int64), dtype=np.int64)
        drawn = convert(_up_to(state, convert(ends[-1] - 1, np.uint64), shape, sharding), np.int64)
        return xp.searchsorted(ends, drawn, side="right")
    # Each element waits for an exponential time whose rate is its weight, and the first to arrive are taken.
    waits = xp.log(-xp.log1p(-_unit(state, p.shape, _FLOAT64, None))) - xp.log(weights)
    return reshaped(_ranked(to_key(waits), math.prod(shape)), shape)


def _taken(a: Any, positions: Any, axis: int, sharding: Where) -> Tracer:
    positions = convert(positions, index_dtype())
    if a is None:
        return _placed(positions, sharding)
    shape = (*a.shape[:axis], *positions.shape, *a.shape[axis + 1 :])
    if not math.prod(shape):
        return _placed(constant(0, a.dtype, shape), sharding)
    return _placed(a[(slice(None),) * axis + (positions,)], sharding)


@operation("state", "a")
def permutation(state: Any, population: int, axis: int, sharding: Where, a: Any = None) -> Array:
    return _taken(a, _distinct(state, population, population), axis, sharding)


@operation("state", "a", "p")
def choice(
    state: Any, population: int, shape: Shape, replace: bool, axis: int, sharding: Where, a: Any = None, p: Any = None
) -> Array:
    of_positions = sharding if a is None or a.ndim == 1 else None
    if not math.prod(shape):
        positions = constant(0, np.int32, shape)
    elif p is not None:
        positions = _weighted(state, p, shape, replace, of_positions)
    elif replace:
        positions = _up_to(state, constant(population - 1, np.uint64), shape, of_positions)
    else:
        positions = reshaped(_distinct(state, population, math.prod(shape)), shape)
    return _taken(a, positions, axis, sharding)
