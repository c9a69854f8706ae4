"""Moves along an axis that is split between devices, for use inside operations.

The partitioner gives every device the whole axis for a dynamic slice, for an update that spans shards and for a
gather with many indexes. It keeps the axis split for a gather or a scatter of a few positions, a pad and a choice.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from .. import stablehlo as hlo
from .._core.array import Array
from .._core.operators import xp
from .._core.sharding import NamedSharding
from .._trace.splits import Splits, rearranged
from .._trace.tracing import Tracer, apply, apply_all, as_tracer, builder, current
from ._promotion import bitcast, kind
from ._reduction import Combine, cut, joined, padded, position_dtype
from ._shapes import constant, iota, reshaped

LEAST_IN_ROUNDS = 1 << 18  # bytes; for a smaller result, one exchange is worth its memory


def _splits() -> Splits:
    trace = current()
    assert trace is not None
    is_per_shard = trace.builder._manual is not None  # where nothing is split any further
    return Splits() if is_per_shard else trace.splits


def parts_of(x: Array) -> list[int]:
    """Into how many parts each axis is likely to be split."""
    splits = _splits()
    return splits.parts(as_tracer(x).value) if splits.known else [1] * x.ndim


def is_narrow(count: int, size: int, parts: int) -> bool:
    """Whether every device may hold that many positions of an axis, since they are no more than a shard has."""
    return count <= -(-size // parts)


def split_like(made: Array, x: Array, axes: Sequence[int | None] | None = None) -> Tracer:
    """`made`, whose axes should be split as those of `x` that are listed, by default all in order.

    An axis is left whole if it is shorter than its devices, or is a narrow part that they do not divide.
    """
    made, parts = as_tracer(made), parts_of(x)
    if max(parts, default=1) > 1 and made.size:

        def stays(n: int, axis: int) -> bool:
            size, count = x.shape[axis], parts[axis]
            return n == size or not n % count or (n > count and not is_narrow(n, size, count))

        listed = zip(made.shape, range(x.ndim) if axes is None else axes, strict=True)
        kept = [axis if axis is not None and stays(n, axis) else None for n, axis in listed]
        _splits().follow(made.value, as_tracer(x).value, kept)
    return made


def _held(made: Tracer, x: Tracer, axes: Sequence[int | None]) -> Tracer:
    """`made`, which the partitioner must split as those axes of `x` are, if that is known."""
    known = _splits().known.get(x.value)
    sharding = known and rearranged(known, x.ndim, axes)
    return apply(hlo.with_sharding, made, sharding) if sharding else made


def _others(x: Array, axis: int) -> list[int]:
    return [i for i in range(x.ndim) if i != axis]


def _all_but(x: Array, axis: int) -> list[int | None]:
    return [None if i == axis else i for i in range(x.ndim)]


def gathered(x: Tracer, axis: int, positions: Tracer) -> Tracer:
    """What lies at a vector of positions, on every device along that axis. One out of range reads the nearest."""
    made = apply(
        hlo.gather,
        x,
        _held(positions, x, [None]),
        offset_dims=_others(x, axis),
        collapsed_slice_dims=[axis],
        start_index_map=[axis],
        index_vector_dim=1,
        slice_sizes=[1 if i == axis else n for i, n in enumerate(x.shape)],
    )
    made = _held(made, x, _all_but(x, axis))
    _splits().follow(made.value, x.value, _all_but(x, axis))
    return made


def scattered(x: Tracer, axis: int, positions: Tracer, part: Tracer, combine: Combine = lambda old, new: new) -> Tracer:
    """`x` with `part` at a vector of positions. One out of range changes nothing."""
    (made,) = apply_all(
        hlo.scatter,
        [x],
        _held(positions, x, [None]),
        [_held(part, x, _all_but(x, axis))],
        combine,
        update_window_dims=_others(x, axis),
        inserted_window_dims=[axis],
        scatter_dims_to_operand_dims=[axis],
        index_vector_dim=1,
    )
    return made


def overlaid(x: Tracer, axis: int, low: int, step: int, part: Tracer) -> Tracer:
    """`x` with `part` at evenly spaced positions."""
    size, last = x.shape[axis], low + (part.shape[axis] - 1) * step
    before, after, between = ([n * (i == axis) for i in range(x.ndim)] for n in (low, size - 1 - last, step - 1))
    spread = apply(hlo.pad, part, constant(0, part.dtype), before, after, between)
    at = iota(x.shape, axis, position_dtype(size))
    return as_tracer(xp.where((at >= low) & (at <= last) & ((at - low) % step == 0), spread, x))


def on_bits(move: Callable[..., Tracer], x: Array, *others: Array) -> Tracer:
    """`move` of the arrays as integers. The partitioner joins a short axis by adding zeros, so -0.0 would be lost."""
    if kind(x.dtype) == "c":
        real, imag = (on_bits(move, split_like(part(x), x), *map(part, others)) for part in (xp.real, xp.imag))
        return split_like(apply(hlo.complex, real, imag), real)
    if kind(x.dtype) != "f" or x.dtype.name.startswith("float4"):  # which is packed
        return move(x, *others)
    bits = np.dtype(f"u{x.itemsize}")
    moved = move(split_like(bitcast(x, bits), x), *(bitcast(other, bits) for other in others))
    return split_like(bitcast(_held(moved, moved, range(moved.ndim)), x.dtype), moved)


def takes_rounds(x: Tracer, axis: int, indexes: Array) -> bool:
    """Whether those indexes of an axis are too many for every device to have all that they name.

    The partitioner does well by itself where other devices split the indexes than split the axis.
    """
    known, parts = _splits().known.get(x.value), parts_of(x)
    if not isinstance(known, NamedSharding) or parts[axis] == 1 or is_narrow(indexes.size, x.shape[axis], parts[axis]):
        return False
    is_apart = 1 < math.prod(parts_of(indexes)) <= known.num_devices // math.prod(parts)
    return not is_apart and x.nbytes // x.shape[axis] * indexes.size >= LEAST_IN_ROUNDS


class Rounds:
    """A gather or a scatter along a split axis, in a loop. A round moves about as much as one shard holds.

    The positions are dealt out to the parts of the axis, as a result's are, and a round serves a piece of each share.
    """

    def __init__(self, x: Tracer, axis: int, positions: Tracer) -> None:
        self.x, self.axis, self.count, self.parts = x, axis, positions.size, parts_of(x)[axis]
        self.share = -(-self.count // self.parts)
        self.piece = -(-self.share // self.parts)
        self.length = -(-self.share // self.piece) * self.piece  # of a share with its padding
        self.axes = [*range(axis + 1), None, *range(axis + 1, x.ndim)]
        self.table = _held(self._dealt(reshaped(positions, [self.count]), 0, x.shape[axis]), x, [axis, None])

    def _dealt(self, rows: Tracer, axis: int, filler: int) -> Tracer:
        rows = padded(rows, axis, 0, self.parts * self.share - self.count, filler)
        shares = reshaped(rows, (*rows.shape[:axis], self.parts, self.share, *rows.shape[axis + 1 :]))
        return padded(shares, axis + 1, 0, self.length - self.share, filler)

    def _shape(self, *sizes: int) -> tuple[int, ...]:
        return *self.x.shape[: self.axis], *sizes, *self.x.shape[self.axis + 1 :]

    def _loop(self, first: Tracer, step: Callable[[Tracer, Tracer, list[Tracer]], Tracer]) -> Tracer:
        """`step` gets the value so far, the positions of a round, and the corner of its pieces among the shares."""
        zero = constant(0, position_dtype(self.count))

        def body(offset: hlo.Value, carried: hlo.Value) -> list[hlo.Value]:
            at = Tracer(offset)
            wanted = apply(hlo.dynamic_slice, self.table, [zero, at], (self.parts, self.piece))
            wanted = _held(_held(wanted, self.x, [self.axis, None]), self.x, [None, None])
            corner = [at if source is None else zero for source in self.axes]
            made = step(Tracer(carried), reshaped(wanted, [wanted.size]), corner)
            return [as_tracer(at + self.piece).value, made.value]

        def goes_on(offset: hlo.Value, _: hlo.Value) -> hlo.Value:
            return as_tracer(Tracer(offset) < self.length).value

        return Tracer(hlo.while_loop(builder(), goes_on, body, [zero.value, first.value])[1])

    def gathered(self) -> Tracer:
        x, axis, axes = self.x, self.axis, self.axes

        def step(filled: Tracer, positions: Tracer, corner: list[Tracer]) -> Tracer:
            found = reshaped(gathered(x, axis, positions), self._shape(self.parts, self.piece))
            return _held(apply(hlo.dynamic_update_slice, filled, _held(found, x, axes), corner), x, axes)

        full = self._loop(_held(constant(0, x.dtype, self._shape(self.parts, self.length)), x, axes), step)
        rows = reshaped(cut(_held(full, x, axes), axis + 1, 0, self.share), self._shape(self.parts * self.share))
        return cut(rows, axis, 0, self.count)

    def scattered(self, part: Tracer, combine: Combine) -> Tracer:
        x, axis, whole = self.x, self.axis, range(self.x.ndim)
        shares = _held(self._dealt(part, axis, 0), x, self.axes)

        def step(changed: Tracer, positions: Tracer, corner: list[Tracer]) -> Tracer:
            pieces = _held(apply(hlo.dynamic_slice, shares, corner, self._shape(self.parts, self.piece)), x, self.axes)
            changed = _held(changed, x, whole)
            _splits().follow(changed.value, x.value, whole)
            return scattered(changed, axis, positions, reshaped(pieces, self._shape(positions.size)), combine)

        return _held(self._loop(x, step), x, whole)


def concatenated(pieces: list[Tracer], axis: int) -> Tracer:
    """The pieces joined along an axis, split as the largest is.

    Along a split axis, the partitioner joins whole pieces on each device, unless it can move the split to
    another axis for the while.
    """
    largest = max(pieces, key=lambda piece: piece.size)
    parts = parts_of(largest)
    can_move = any(n >= parts[axis] and count == 1 for n, count in zip(largest.shape, parts, strict=True))
    if parts[axis] == 1 or not largest.size or len(pieces) > 2 * parts[axis] or (can_move and pieces[2:]):
        return split_like(joined(pieces, axis), largest)
    first, *others = (piece for piece in pieces if piece.size)
    lows = np.cumsum([piece.shape[axis] for piece in (first, *others)]).tolist()
    made = functools.reduce(
        lambda made, placed: overlaid(made, axis, placed[0], 1, placed[1]),
        zip(lows, others, strict=False),
        padded(first, axis, 0, lows[-1] - lows[0], 0),
    )
    return split_like(Tracer(made.value, largest.weak_type), largest)
