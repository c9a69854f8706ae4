"""Random bits: XLA's Philox 4x32-10, in which a 64-bit key turns a 128-bit counter into four words.

A state is four words: the key, and the upper half of the counter. Stored seeds depend on all of this file.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import stablehlo as hlo
from .._core.avals import ShapedArray
from .._core.sharding import Sharding
from .._trace.tracing import Tracer, apply, builder, place
from ._floats import select
from ._promotion import convert
from ._shapes import Shape, constant, iota, reshaped

WORD = 2**32 - 1
_FACTORS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _block(state: Sequence[Any], number: Any) -> list[Any]:
    """The four words for a counter's lower half. All are Python's integers, or all tracers of uint64."""
    k0, k1, c2, c3 = state
    c0, c1 = number & WORD, number >> 32
    for _ in range(10):
        first, second = c0 * _FACTORS[0], c2 * _FACTORS[1]
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second & WORD, (first >> 32) ^ c3 ^ k1, first & WORD
        k0, k1 = (k0 + _KEY_STEPS[0]) & WORD, (k1 + _KEY_STEPS[1]) & WORD
    return [c0, c1, c2, c3]


def marks(draw: int) -> list[int]:
    """What to xor into a generator's state for that draw."""
    return [0, 0, draw & WORD, draw >> 32]


def fold_on_host(state: Sequence[int], number: int) -> list[int]:
    """A state of its own for each number of 64 bits."""
    return _block(state, number)


def fold(state: Tracer, number: Tracer) -> Tracer:
    """`fold_on_host`, in a trace."""
    return _generate(state, convert(number, np.uint64), (4,), np.uint32)


def _words(state: Tracer) -> list[Tracer]:
    wide = convert(state, np.uint64)
    return [reshaped(apply(hlo.slice, wide, [i], [i + 1]), ()) for i in range(4)]


def _generate(state: Tracer, start: Tracer, shape: Shape, dtype: Any) -> Tracer:
    k0, k1, c2, c3 = _words(state)
    parts = [reshaped(part, (1,)) for part in (k0 | k1 << 32, start, c2 | c3 << 32)]
    packed = apply(hlo.concatenate, parts, 0).value
    attributes = {"rng_algorithm": hlo.Attribute("#stablehlo<rng_algorithm PHILOX>")}
    flat = ShapedArray((math.prod(shape),), dtype)
    _, made = builder().op("rng_bit_generator", [packed], attributes, results=[packed, flat])
    return reshaped(Tracer(made), shape)


def bits(state: Tracer, shape: Shape, dtype: Any, sharding: Sharding | None = None, start: Any = 0) -> Tracer:
    """The state's stream from the block `start` on, as uint32 or uint64 in row-major order.

    The partitioner would have every device generate all of it. So for a sharding that splits it, each
    element is computed from its own index, to the same value.
    """
    if not math.prod(shape):
        return constant(0, dtype, shape)
    if sharding is None or sharding.is_fully_replicated:
        return _generate(state, convert(start, np.uint64), shape, dtype)
    index: Any = constant(0, np.uint64)
    for axis, size in enumerate(shape):
        index = index * size + place(iota(shape, axis, np.uint64), sharding)
    is_even = index & 1 == 0
    if np.dtype(dtype).itemsize == 8:
        a, b, c, d = _block(_words(state), start + (index >> 1))
        return select(is_even, a | b << 32, c | d << 32)
    a, b, c, d = _block(_words(state), start + (index >> 2))
    return convert(select(index & 2 == 0, select(is_even, a, b), select(is_even, c, d)), dtype)
