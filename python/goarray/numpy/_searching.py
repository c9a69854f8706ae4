"""Functions that find or choose elements."""

import operator
from typing import Literal, overload

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Tracer, apply, apply_all, as_tracer, builder, integer_range
from . import _small
from ._floats import select
from ._logic import truth
from ._operation import Operand, needs_values, operation, size_from
from ._ordering import precedes, to_key, to_keys
from ._promotion import BOOL, INTEGER, REAL, convert, index_dtype, kind, promote, require, strong
from ._reduction import binned, flat, fold, kept, picked, position_dtype, require_elements, running
from ._shapes import Axes, broadcast, check_axes, check_axis, constant, iota

__all__ = ["argmax", "argmin", "count_nonzero", "nonzero", "searchsorted", "where"]


@overload
def where(condition: Operand, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array: ...
def where(condition: Operand, x1: Operand | None = None, x2: Operand | None = None, /) -> Array | tuple[Array, ...]:
    """`x1` where the condition is true or not zero, and `x2` elsewhere. With the condition alone, its `nonzero`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise TypeError("where: got one of x1 and x2; want both, or neither for the positions")
    return _where(condition, x1, x2)


@operation("condition", "x1", "x2")
def _where(condition: Operand, x1: Operand, x2: Operand, /) -> Array:
    chosen, first, second = broadcast("where", truth("where", condition), *promote("where", x1, x2))
    return Tracer(apply(hlo.select, chosen, first, second).value, first.weak_type)


def _position_of_extreme(op: str, x: Operand, axis: int | None, keepdims: bool) -> Array:
    (z,) = promote(op, x, kinds=BOOL + REAL)
    axes = tuple(range(z.ndim)) if axis is None else (check_axis(op, axis, z.ndim),)
    require_elements(op, z, axes)
    key = to_key(flat(z) if axis is None else z, nan_is_least=op == "argmin")
    along = 0 if axis is None else axes[0]
    count, (low, high) = key.shape[along], integer_range(key.dtype)
    if key.itemsize <= 4 and count < 2**32:
        # One word of the key and the position reduces without branches: a third of the time on the CPU.
        word = "u8" if key.dtype.kind == "u" else "i8"
        words = convert(key if op == "argmin" else ~key, word) * 2**32 + iota(key.shape, along, word)
        top = constant(integer_range(words.dtype)[1], word)
        (least,) = apply_all(hlo.reduce, [words], [top], [along], lambda a, b: apply(hlo.minimum, a, b))
        return kept(convert(least & (2**32 - 1), index_dtype()), z, axes, keepdims)
    worst, beats = (high, operator.lt) if op == "argmin" else (low, operator.gt)

    def better(a: Tracer, i: Tracer, b: Tracer, j: Tracer) -> list[Tracer]:
        wins = beats(a, b) | ((a == b) & (i < j))
        return [select(wins, a, b), select(wins, i, j)]

    positions = iota(key.shape, along, position_dtype(count))
    initial = [constant(worst, key.dtype), constant(count, positions.dtype)]
    _, found = apply_all(hlo.reduce, [key, positions], initial, [along], better)
    return kept(convert(found, index_dtype()), z, axes, keepdims)


@operation("x")
def argmax(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, or else of the first greatest element. Without an axis, in the flat array."""
    return _position_of_extreme("argmax", x, axis, keepdims)


@operation("x")
def argmin(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, or else of the first least element. Without an axis, in the flat array."""
    return _position_of_extreme("argmin", x, axis, keepdims)


@operation("x")
def count_nonzero(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements along those axes, by default all, are true or not zero."""
    ones = convert(truth("count_nonzero", x), index_dtype())
    return fold(ones, check_axes("count_nonzero", axis, ones.ndim), 0, operator.add, keepdims)


@needs_values
def nonzero(x: Operand, /) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that are true or not zero, in row-major order.

    It waits for their number, and so does not work under `jit`.
    """
    if (values := _small.values(x)) is not None and values.ndim:
        return tuple(_small.like(x, positions, index_dtype()) for positions in values.nonzero())
    ranks, count = _nonzero(x)
    return _nonzero_(ranks, getattr(x, "shape", ()), size_from(count))


@operation("x")
def _nonzero(x: Operand) -> tuple[Array, Array]:
    """How many elements up to each are not zero, and how many in all."""
    z = truth("nonzero", x)
    if not z.ndim:
        raise ValueError("nonzero: got an array with no axes; want at least one, as from reshape(x, (1,))")
    ones = convert(flat(z), position_dtype(z.size))
    return running(ones, 0, 0, operator.add), fold(ones, (0,), 0, operator.add)


@operation("ranks")
def _nonzero_(ranks: Array, shape: tuple[int, ...], count: int) -> tuple[Array, ...]:
    if not count:
        return tuple(constant(0, index_dtype(), [0]) for _ in shape)
    # The k-th position is the number of ranks that are at most k.
    tally = binned(convert(ranks < count, ranks.dtype), select(ranks < count, ranks, 0), count)
    rest: Array = running(tally, 0, 0, operator.add)
    positions: list[Array] = []
    for size in reversed(shape[1:]):
        rest, position = (apply(f, rest, constant(size, rest.dtype, [count])) for f in (hlo.divide, hlo.remainder))
        positions.insert(0, position)
    return tuple(convert(position, index_dtype()) for position in (rest, *positions))


@operation("x1", "x2", "sorter")
def searchsorted(
    x1: Operand, x2: Operand, /, side: Literal["left", "right"] = "left", sorter: Operand | None = None
) -> Array:
    """Where to insert each element of `x2` into the ascending vector `x1`: before its equals, or with "right" after.

    `sorter` lists the positions of `x1` in ascending order of their elements, as `argsort` does.
    """
    if side not in ("left", "right"):
        raise ValueError(f'searchsorted: side is {side!r}; want "left" or "right"')
    table, wanted = as_tracer(x1, "searchsorted"), as_tracer(x2, "searchsorted")
    if table.ndim != 1:
        raise ValueError(f"searchsorted: x1 has the shape {table.shape}; want one axis")
    if kind(table.dtype) in INTEGER and kind(wanted.dtype) in INTEGER:
        wanted = strong(wanted)  # a Python int may lie beyond the table's dtype
    table, wanted = promote("searchsorted", table, wanted)
    order = None if sorter is None else as_tracer(sorter)
    if order is not None:
        require("searchsorted", order.dtype, INTEGER)
        if order.shape != table.shape:
            raise ValueError(f"searchsorted: sorter has the shape {order.shape}; want that of x1, {table.shape}")
    if not table.size or not wanted.size:
        return constant(0, index_dtype(), wanted.shape)
    keys, dtype = to_keys(wanted), position_dtype(table.size)

    def advance(passed: Tracer, stride: Tracer) -> list[Array]:
        """Pass `stride` more elements, if the last of them belongs before the wanted one."""
        last = passed + (stride - 1)
        found = to_keys(picked(table, last if order is None else picked(order, last)))
        is_before = precedes(found, keys) if side == "left" else ~precedes(keys, found)
        return [select(is_before & (last < table.size), last + 1, passed), stride >> 1]

    start = [constant(0, dtype, wanted.shape), constant(1 << (table.size.bit_length() - 1), dtype)]
    passed, _ = apply_all(hlo.while_loop, builder(), lambda passed, stride: stride > 0, advance, start)
    return convert(passed, index_dtype())
