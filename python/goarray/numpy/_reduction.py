"""Reductions, running totals and moves along one axis, for use inside operations."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .. import stablehlo as hlo
from .._core.array import Array
from .._trace.tracing import Tracer, apply, apply_all, as_tracer
from ._operation import Operand
from ._promotion import DType
from ._shapes import Shape, common_shape, constant, reshaped, stretch

Combine = Callable[[Array, Array], Array]

_BLOCK = 16


def count_along(x: Array, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def require_elements(op: str, x: Array, axes: Shape) -> None:
    if not count_along(x, axes):
        raise ValueError(f"{op}: the shape {x.shape} has no elements along the axes {axes}; want at least one")


def mask_for(op: str, where: Operand | None, x: Array) -> Tracer | None:
    """A reduction's `where`, in the shape of its operand."""
    if where is None:
        return None
    mask = as_tracer(where, op)
    if mask.dtype != bool:
        raise TypeError(f"{op}: where has the dtype {mask.dtype}; want bool")
    if common_shape(op, mask.shape, x.shape) != x.shape:
        raise ValueError(f"{op}: where has the shape {mask.shape}; want one that broadcasts to {x.shape}")
    return stretch(mask, x.shape)


def masked(x: Array, mask: Array | None, filler: float) -> Array:
    """`x` with the filler wherever there is a mask and it is false."""
    return x if mask is None else apply(hlo.select, mask, x, constant(filler, x.dtype, x.shape))


def kept(result: Array, x: Array, axes: Shape, keepdims: bool) -> Tracer:
    """A reduction of `x`, with or without the axes that it reduced."""
    return reshaped(result, [1 if i in axes else n for i, n in enumerate(x.shape)] if keepdims else result.shape)


def fold(x: Array, axes: Shape, identity: float, combine: Combine, keepdims: bool = False) -> Tracer:
    (made,) = apply_all(hlo.reduce, [x], [constant(identity, x.dtype)], sorted(axes), combine)
    return kept(made, x, axes, keepdims)


def running(x: Array, axis: int, identity: float, combine: Combine) -> Tracer:
    """Each element combined with all before it.

    A long axis is cut into blocks, each of which starts from the totals of the earlier ones. XLA
    would do so itself on one device, but takes quadratic time along an axis that is sharded.
    """
    size = x.shape[axis]
    if not x.size:
        return constant(identity, x.dtype, x.shape)
    if size <= _BLOCK:
        window = [size if i == axis else 1 for i in range(x.ndim)]
        initial, padding = constant(identity, x.dtype), [(n - 1, 0) for n in window]
        return apply_all(hlo.reduce_window, [x], [initial], window, combine, padding=padding)[0]
    before, count, after = x.shape[:axis], -(-size // _BLOCK), x.shape[axis + 1 :]
    blocks = reshaped(padded(x, axis, 0, -size % _BLOCK, identity), (*before, count, _BLOCK, *after))
    within = running(blocks, axis + 1, identity, combine)
    totals = reshaped(cut(within, axis + 1, _BLOCK - 1, _BLOCK), (*before, count, *after))
    earlier = padded(cut(running(totals, axis, identity, combine), axis, 0, count - 1), axis, 1, 0, identity)
    made = combine(stretch(earlier, blocks.shape, [i for i in range(blocks.ndim) if i != axis + 1]), within)
    return cut(reshaped(made, (*before, count * _BLOCK, *after)), axis, 0, size)


def joined(pieces: list[Tracer], axis: int) -> Tracer:
    return apply(hlo.concatenate, pieces, axis) if pieces[1:] else pieces[0]


def padded(x: Array, axis: int, before: int, after: int, filler: float) -> Tracer:
    """`x` between so many fillers."""
    low, high = ([count if i == axis else 0 for i in range(x.ndim)] for count in (before, after))
    return apply(hlo.pad, as_tracer(x), constant(filler, x.dtype), low, high)


def position_dtype(count: int) -> DType:
    """The cheapest dtype for positions up to `count`, and for sums of two."""
    return np.dtype(np.int32 if count < 1 << 30 else np.int64)


def flat(x: Array) -> Tracer:
    return reshaped(x, (x.size,))


def cut(x: Array, axis: int, start: int, stop: int) -> Tracer:
    starts = [start if i == axis else 0 for i in range(x.ndim)]
    stops = [stop if i == axis else n for i, n in enumerate(x.shape)]
    return apply(hlo.slice, as_tracer(x), starts, stops)


def picked(vector: Array, positions: Array) -> Tracer:
    """`vector[positions]`, in which a position out of range is the nearest in it."""
    gather = partial(
        hlo.gather,
        offset_dims=(),
        collapsed_slice_dims=[0],
        start_index_map=[0],
        index_vector_dim=positions.ndim,
        slice_sizes=[1],
    )
    return Tracer(apply(gather, as_tracer(vector), positions).value, vector.weak_type)


def binned(weights: Array, bins: Array, count: int) -> Tracer:
    """The sum of the weights in each of `count` bins. Both are vectors, and every bin must be in range."""
    return apply_all(
        hlo.scatter,
        [constant(0, weights.dtype, [count])],
        bins,
        [weights],
        lambda a, b: a + b,
        update_window_dims=(),
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=1,
    )[0]
